//! Puts the command first, wherever it was typed and even if it was only implied.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, Command};

const MANAGER: &str = "manager";

/// `arguments` begin with the program's name.
pub fn arrange(mut arguments: Vec<OsString>, root: &Command) -> Vec<OsString> {
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let Some(program) = words.first() else { return arguments };
    let linked = Path::new(program).file_name().is_some_and(|name| name == MANAGER);
    let flag_of_manager =
        |word: &String| root.find_subcommand(MANAGER).is_some_and(|manager| flag(manager, word).is_some());
    match command(&words, root).filter(|at| !linked || words[*at] == MANAGER) {
        Some(at) => arguments[1..=at].rotate_right(1),
        None if linked || words.get(1).is_some_and(flag_of_manager) => arguments.insert(1, MANAGER.into()),
        None => {}
    }
    arguments
}

/// Where the first word is that is neither a flag nor a flag's value, if it is a command.
fn command(words: &[String], root: &Command) -> Option<usize> {
    let mut at = 1;
    while words.get(at)?.starts_with('-') {
        let word = &words[at];
        let whole = !word.contains('=') && (word.starts_with("--") || word.len() == 2);
        let mut meanings = root.get_subcommands().filter_map(|command| flag(command, word));
        at += if whole && meanings.any(needs_value) { 2 } else { 1 };
    }
    root.find_subcommand(&words[at]).map(|_| at)
}

fn needs_value(flag: &Arg) -> bool {
    flag.get_action().takes_values() && flag.get_num_args().is_none_or(|count| count.min_values() > 0)
}

fn flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let name = word.split('=').next()?;
    command.get_arguments().find(|flag| match name.strip_prefix("--") {
        Some(long) => flag.get_long() == Some(long) || flag.get_all_aliases().is_some_and(|all| all.contains(&long)),
        None => flag.get_short().is_some_and(|short| name.starts_with(&format!("-{short}"))),
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_command_comes_first() {
        for (typed, meant) in [
            ("/manager", "/manager manager"),
            ("/manager --metrics-addr=:8080", "/manager manager --metrics-addr=:8080"),
            ("/manager manager", "/manager manager"),
            ("manager crds", "manager manager crds"),
            ("/quorate --namespace=a", "/quorate manager --namespace=a"),
            ("/quorate --watch-filter move", "/quorate manager --watch-filter move"),
            ("/manager/quorate crds", "/manager/quorate crds"),
            ("quorate --namespace crds move --dry-run", "quorate move --namespace crds --dry-run"),
            ("quorate --namespace=a manager", "quorate manager --namespace=a"),
            ("quorate -n status -A -ojson --watch status a", "quorate status -n status -A -ojson --watch a"),
            ("quorate --kubeconfig a -f - explain", "quorate explain --kubeconfig a -f -"),
            ("quorate --help", "quorate --help"),
            ("quorate --version", "quorate --version"),
            ("quorate", "quorate"),
        ] {
            let arranged = arrange(typed.split(' ').map(OsString::from).collect(), &crate::cli::Command::command());
            assert_eq!(arranged.join(" ".as_ref()), meant);
        }
    }
}
