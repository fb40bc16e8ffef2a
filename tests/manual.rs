//! The manual's samples are compiled, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.chain(["README.md", "CONTRIBUTING.md"].map(|name| root().join(name)));
    let pages = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// As GitHub makes them from headings.
fn anchors(text: &str) -> Vec<String> {
    let titles =
        text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let is_kept = |letter: char| letter.is_alphanumeric() || "-_".contains(letter);
    titles
        .map(|title| title.to_lowercase().replace(' ', "-").replace(|letter| !is_kept(letter), ""))
        .collect()
}

#[test]
fn every_page_with_rust_in_it_is_a_doctest() {
    let library = fs::read_to_string(root().join("src/lib.rs")).unwrap();
    for (path, _) in pages().iter().filter(|(_, text)| text.contains("```rust")) {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(library.contains(&format!("/{name}\",")), "src/lib.rs does not list {name}");
    }
}

#[test]
fn every_link_within_the_repository_leads_to_a_file_and_a_heading() {
    for (path, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            assert!(target.exists() && (anchor.is_empty() || has_heading()), "{}: {link}", path.display());
        }
    }
}
