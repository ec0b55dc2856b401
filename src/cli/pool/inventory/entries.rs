//! Tells the format of a file, and reads the rows of CSV or the items of a YAML list.

use serde_json::Value;

use super::{Field, InventoryError, ansible, k0sctl};

/// The number of rows in which the header is looked for. A spreadsheet may have titles above it.
const MAX_TITLE_ROWS: usize = 20;

/// One host, as the file describes it.
pub struct Entry {
    /// The entry's position in the file, such as "line 3", for messages.
    pub location: String,
    /// The title and the value of each field.
    pub cells: Vec<(String, String)>,
    /// The host's groups or roles, each of which becomes a label with the value `true`.
    pub flags: Vec<String>,
    /// The names of the settings that only another tool has a use for.
    pub unused: Vec<String>,
    /// Whether the entry is a bastion, or a host that the other tool does not reach by SSH.
    pub is_skipped: bool,
}

impl Entry {
    pub fn new(location: String, cells: Vec<(String, String)>) -> Self {
        Self {
            location,
            cells,
            flags: Vec::new(),
            unused: Vec::new(),
            is_skipped: false,
        }
    }
}

/// Reads the entries as CSV if there is a header with no YAML above it, and otherwise as YAML or INI.
pub fn read(text: &str) -> Result<Vec<Entry>, InventoryError> {
    let table = (*b",;\t|")
        .into_iter()
        .filter_map(|delimiter| Table::find(text, delimiter))
        .max_by_key(Table::known_columns);
    if let Some(table) = table
        && !text.lines().take(table.header.line).any(looks_like_yaml)
    {
        return table.entries();
    }
    let has_yaml_groups = text
        .lines()
        .any(|line| ["hosts:", "children:"].contains(&line.trim()));
    if !has_yaml_groups && ansible::is_ini(text) {
        return ansible::read_ini(text);
    }
    if has_yaml_groups || text.lines().any(looks_like_yaml) {
        return read_yaml(text);
    }
    Err(InventoryError::Empty)
}

fn looks_like_yaml(line: &str) -> bool {
    ["- ", "---", "[", "{", "hosts:"]
        .iter()
        .any(|start| line.trim_start().starts_with(start))
}

struct Row {
    /// The number of the line on which the row starts.
    line: usize,
    cells: Vec<String>,
}

impl Row {
    fn new(record: &csv::StringRecord, text: &str) -> Self {
        // The reader's position for a record is that of the empty lines before the record.
        let start = record
            .position()
            .map_or(0, |position| position.byte() as usize);
        let first_line = record
            .position()
            .map_or(0, |position| position.line() as usize);
        let empty_lines = text[start..]
            .bytes()
            .take_while(|byte| *byte == b'\n')
            .count();
        let cells = record
            .iter()
            .map(|cell| cell.trim().trim_matches('"').to_string());
        Self {
            line: first_line + empty_lines,
            cells: cells.collect(),
        }
    }

    fn is_header(&self) -> bool {
        self.cells
            .iter()
            .any(|title| matches!(Field::of(title), Some(Field::Address | Field::Host)))
    }

    fn is_blank_or_comment(&self) -> bool {
        let first = self.cells.iter().find(|cell| !cell.is_empty());
        first.is_none_or(|cell| cell.starts_with('#'))
    }
}

struct Table {
    header: Row,
    rows: Vec<Row>,
}

impl Table {
    /// Reads the text as CSV with this delimiter. Returns `None` if that gives no header.
    fn find(text: &str, delimiter: u8) -> Option<Self> {
        let reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let records = reader.into_records().map_while(Result::ok);
        let mut rows: Vec<_> = records.map(|record| Row::new(&record, text)).collect();
        let header_index = rows.iter().take(MAX_TITLE_ROWS).position(Row::is_header)?;
        let header = rows.drain(..=header_index).next_back()?;
        Some(Self { header, rows })
    }

    /// Returns how many of the header's titles name a field of a host.
    fn known_columns(&self) -> usize {
        self.header
            .cells
            .iter()
            .filter_map(|title| Field::of(title))
            .count()
    }

    fn entries(self) -> Result<Vec<Entry>, InventoryError> {
        let titles = self.header.cells;
        let mut entries = Vec::new();
        for row in self.rows {
            if row.cells == titles || row.is_blank_or_comment() {
                continue;
            }
            let location = format!("line {}", row.line);
            if row
                .cells
                .iter()
                .skip(titles.len())
                .any(|cell| !cell.is_empty())
            {
                let problem =
                    "it has more cells than the header; quote a cell that holds the separator";
                return Err(InventoryError::Entry(location, problem.into()));
            }
            let cells = titles.iter().cloned().zip(row.cells).collect();
            entries.push(Entry::new(location, cells));
        }
        Ok(entries)
    }
}

fn read_yaml(text: &str) -> Result<Vec<Entry>, InventoryError> {
    // With lax booleans, the host `no` would be `false`.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| InventoryError::Yaml(error.to_string()))?;
    if let Some(config) = documents
        .iter()
        .find(|document| k0sctl::is_config(document))
    {
        return Ok(k0sctl::read(config));
    }
    if let Some(groups) = documents.iter().find(|document| ansible::is_yaml(document)) {
        return ansible::read_yaml(groups);
    }
    let mut items = Vec::new();
    for document in documents {
        items.extend(yaml_items(document)?);
    }

    let mut entries = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let location = format!("entry {}", index + 1);
        if has_fraction(item) {
            let problem = "put a value with a decimal point in quotes, or YAML reads 1.10 as 1.1";
            return Err(InventoryError::Entry(location, problem.into()));
        }
        let cells = match item {
            Value::Object(fields) => fields
                .iter()
                .map(|(key, value)| (key.clone(), cell(value)))
                .collect(),
            address => vec![("address".into(), cell(address))],
        };
        entries.push(Entry::new(location, cells));
    }
    Ok(entries)
}

/// Returns the items of a document that is a list, or that has a list under the key `hosts`.
fn yaml_items(mut document: Value) -> Result<Vec<Value>, InventoryError> {
    if document.is_null() {
        return Ok(Vec::new());
    }
    if let Some(fields) = document.as_object_mut()
        && let Some(hosts) = fields.remove("hosts")
    {
        if let Some(other) = fields.keys().next() {
            let problem = "only hosts may stand at the top";
            return Err(InventoryError::Entry(
                format!("the key {other}"),
                problem.into(),
            ));
        }
        document = hosts;
    }
    match document {
        Value::Array(items) => Ok(items),
        _ => Err(InventoryError::Empty),
    }
}

fn has_fraction(value: &Value) -> bool {
    value.is_f64()
        || value
            .as_object()
            .is_some_and(|fields| fields.values().any(has_fraction))
}

/// Returns a YAML value as the text that a CSV cell would hold.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| format!("{key}={},", cell(value)))
            .collect(),
        other => other.to_string(),
    }
}
