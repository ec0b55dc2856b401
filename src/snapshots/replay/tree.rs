//! Writes a bucket's tree from left to right, and holds only its right edge in memory.

use std::io::{self, Write};

use super::bbolt::{Child, Entry, HEADER, Node};

/// How many children a full branch gets. That many revisions fit in a page of 4 KiB.
const FAN_OUT: usize = 100;

/// The end of a bbolt file, to which pages are added.
pub struct Pages<W> {
    pub output: W,
    pub page_size: usize,
    /// The number of pages so far, which is the next page's id.
    pub count: u64,
}

impl<W: Write> Pages<W> {
    fn add(&mut self, node: &Node) -> io::Result<Child> {
        let page = self.count;
        let bytes = node.to_pages(page, self.page_size);
        self.output.write_all(&bytes)?;
        self.count += (bytes.len() / self.page_size) as u64;
        let key = node.first_key();
        Ok(Child { key, page })
    }
}

/// The nodes on the way from a tree's root to its last entry. All to the left of them has been written.
#[derive(Clone, Default)]
pub struct RightEdge {
    pub leaf: Vec<Entry>,
    /// The children of each branch but its last, from the leaf's parent up to the root.
    pub branches: Vec<Vec<Child>>,
}

impl RightEdge {
    /// Adds an entry, whose key must be greater than all others.
    pub fn push(&mut self, entry: Entry, pages: &mut Pages<impl Write>) -> io::Result<()> {
        let size = HEADER + self.leaf.iter().map(Entry::size).sum::<usize>();
        if !self.leaf.is_empty() && size + entry.size() > pages.page_size {
            let full = pages.add(&Node::Leaf(std::mem::take(&mut self.leaf)))?;
            self.push_child(0, full, pages)?;
        }
        self.leaf.push(entry);
        Ok(())
    }

    /// One child always stays, since bbolt cannot rebalance under a branch that ends up with fewer than two.
    fn push_child(
        &mut self,
        level: usize,
        child: Child,
        pages: &mut Pages<impl Write>,
    ) -> io::Result<()> {
        if level == self.branches.len() {
            self.branches.push(Vec::new());
        }
        let children = &mut self.branches[level];
        children.push(child);
        if children.len() > FAN_OUT {
            let full = pages.add(&Node::Branch(children.drain(..FAN_OUT).collect()))?;
            self.push_child(level + 1, full, pages)?;
        }
        Ok(())
    }

    /// Writes the edge, and returns the root's page.
    pub fn finish(self, pages: &mut Pages<impl Write>) -> io::Result<u64> {
        let mut last = pages.add(&Node::Leaf(self.leaf))?;
        for mut children in self.branches {
            children.push(last);
            last = pages.add(&Node::Branch(children))?;
        }
        Ok(last.page)
    }
}

/// Writes a whole tree of sorted entries, and returns its root's page.
pub fn write(
    entries: impl IntoIterator<Item = Entry>,
    pages: &mut Pages<impl Write>,
) -> io::Result<u64> {
    let mut edge = RightEdge::default();
    for entry in entries {
        edge.push(entry, pages)?;
    }
    edge.finish(pages)
}
