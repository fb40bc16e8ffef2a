//! Shows that the simulation can fail: it must find each bug of [`bugs::BUGS`].
//!
//! The bugs are planted in a copy of the source under `target/`, each behind a switch, so that one build
//! serves them all. The seed that finds a bug must run clean with the switch off.

mod bugs;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use bugs::{BUGS, Bug};

const MOST_SEEDS: u64 = 20_000;

const SWITCH: &str = r#"
fn planted(name: &str) -> bool {
    static CHOSEN: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    CHOSEN.get_or_init(|| std::env::var("PLANTED_BUG").unwrap_or_default()) == name
}
"#;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn bugs() -> impl Iterator<Item = (&'static str, &'static Bug)> {
    BUGS.iter().flat_map(|&(scenario, bugs)| bugs.iter().map(move |bug| (scenario, bug)))
}

fn main() -> Result<ExitCode> {
    let chosen: Vec<_> = env::args().skip(1).collect();
    if let Some(unknown) = chosen.iter().find(|name| bugs().all(|(_, bug)| bug.name != *name)) {
        return Err(format!("usage: plant-bugs [NAME...], but there is no bug `{unknown}`").into());
    }
    let simulate = build_with_bugs()?;
    // The first failing seed, and its first finding.
    let run = |scenario: &str, bug: &str, from: u64, count: u64| -> Result<Option<(u64, String)>> {
        let seeds = ["--from".to_owned(), from.to_string(), "--count".to_owned(), count.to_string()];
        let output = Command::new(&simulate).arg(scenario).args(seeds).env("PLANTED_BUG", bug).output()?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let failure = printed.lines().next().and_then(|line| line.strip_prefix("seed ")?.split_once(": "));
        match (output.status.code(), failure) {
            (Some(0), _) => Ok(None),
            (Some(1), Some((seed, finding))) => {
                Ok(Some((seed.parse()?, finding.chars().take(120).collect())))
            }
            _ => Err(format!("the simulation ended with {}", output.status).into()),
        }
    };
    let mut passed = true;
    for (scenario, Bug { name, .. }) in
        bugs().filter(|(_, bug)| chosen.is_empty() || chosen.iter().any(|name| name == bug.name))
    {
        let (verdict, detail) = match run(scenario, name, 0, MOST_SEEDS)? {
            None => ("MISSED", format!("in {MOST_SEEDS} seeds")),
            Some((seed, _)) if run(scenario, "", seed, 1)?.is_some() => {
                ("DIRTY", format!("seed {seed} fails without it too"))
            }
            Some((seed, finding)) => ("found", format!("seed {seed}: {finding}")),
        };
        println!("{verdict:<7}{name:<36}{detail}");
        passed &= verdict == "found";
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn build_with_bugs() -> Result<PathBuf> {
    let home = root().join("target/planted");
    let copy = home.join("source");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    copy_tree(&root(), &copy)?;
    for (_, bug) in bugs() {
        let path = copy.join(bug.file);
        fs::write(&path, plant(bug, &fs::read_to_string(&path)?)?)?;
    }
    let library = copy.join("src/lib.rs");
    fs::write(&library, fs::read_to_string(&library)? + SWITCH)?;

    let mut build = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    build.args([
        "build",
        "--quiet",
        "--release",
        "--package",
        "protocol-tests",
        "--bin",
        "simulate",
        "--target-dir",
    ]);
    // Where the build directory is shared, a setting of its own keeps this build apart from the real one.
    build.arg(&home).args(["--config", "profile.release.package.kafka-txn.codegen-units=15"]);
    if !build.current_dir(&copy).status()?.success() {
        return Err("the source with the bugs does not build".into());
    }
    Ok(home.join("release/simulate"))
}

fn plant(Bug { name, file, right, wrong }: &Bug, source: &str) -> Result<String> {
    match source.matches(right).count() {
        1 => Ok(source.replace(
            right,
            &wrong.replace("BUG", &format!("crate::planted({name:?})")).replace("RIGHT", right),
        )),
        count => Err(format!("{name}: {file} has `{right}` {count} times, not once").into()),
    }
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    if ["target", ".git", "corpus"].iter().any(|generated| from.ends_with(generated)) {
        Ok(())
    } else if from.is_dir() {
        fs::read_dir(from)?.try_for_each(|entry| {
            entry.map_err(Into::into).and_then(|entry| copy_tree(&entry.path(), &to.join(entry.file_name())))
        })
    } else {
        fs::create_dir_all(to.parent().ok_or("a file has a folder")?)?;
        Ok(fs::copy(from, to).map(drop)?)
    }
}

#[test]
fn every_bug_still_fits_the_source() {
    for (_, bug) in bugs() {
        let source = fs::read_to_string(root().join(bug.file)).unwrap();
        assert!(plant(bug, &source).unwrap().contains("crate::planted"), "{} has no switch", bug.name);
    }
}
