//! The rules of `docs/architecture.md` about what may depend on what.

use std::fs;
use std::path::Path;

/// A module may use those of its own layer and of the layers before it.
const LAYERS: [&[&str]; 6] = [
    &[
        "activity",
        "address",
        "config",
        "cpu",
        "description",
        "envelope",
        "error",
        "lean",
        "record",
        "stats",
        "status",
        "types",
        "varint",
    ],
    &["batch", "wire"],
    &["protocol"],
    &["driver", "net"],
    &["client", "consumer", "group", "producer", "properties", "transaction"],
    &["checkpoint", "pipeline"],
];

/// The code of every file of a top-level module, without comments and unit tests.
fn sources(module: &str) -> Vec<(String, String)> {
    fn walk(path: &Path, found: &mut Vec<(String, String)>) {
        if path.file_stem().is_some_and(|stem| stem == "tests") {
        } else if path.is_dir() {
            fs::read_dir(path).unwrap().for_each(|entry| walk(&entry.unwrap().path(), found));
        } else if let Ok(text) = fs::read_to_string(path) {
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
            found.push((path.display().to_string(), code.join("\n")));
        }
    }
    let (mut found, path) = (Vec::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module));
    walk(&path, &mut found);
    walk(&path.with_extension("rs"), &mut found);
    assert!(!found.is_empty(), "there is no module {module}");
    found
}

fn assert_absent(modules: &[&str], words: &[impl AsRef<str>]) {
    for (file, code) in modules.iter().flat_map(|module| sources(module)) {
        for word in words.iter().map(AsRef::as_ref) {
            assert!(!code.contains(word), "{file} uses `{word}`");
        }
    }
}

fn paths(modules: &[&str]) -> Vec<String> {
    modules.iter().map(|module| format!("crate::{module}::")).collect()
}

#[test]
fn every_module_has_a_layer() {
    let outside = ["bin", "captured", "fuzzing", "internals", "lib", "testing"];
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        assert!(LAYERS.concat().contains(&module) || outside.contains(&module), "{module} has no layer");
    }
}

/// A name that is taken from the crate's root could be of any layer.
#[test]
fn the_lower_layers_name_the_module_of_all_that_they_use() {
    let roots: Vec<_> = ('A'..='Z').chain(['{']).map(|first| format!("crate::{first}")).collect();
    assert_absent(&LAYERS[..4].concat(), &roots);
}

#[test]
fn no_module_uses_a_higher_layer() {
    for (index, layer) in LAYERS.iter().enumerate() {
        assert_absent(layer, &paths(&[&LAYERS[index + 1..].concat()[..], &["testing"]].concat()));
    }
}

#[test]
fn protocol_decisions_use_no_runtime_no_clock_and_no_ambient_randomness() {
    let words = ["tokio", "Instant::now", ".elapsed()", "SystemTime", "Rng::new", "HashMap", "HashSet"];
    assert_absent(&LAYERS[..3].concat(), &words);
}

#[test]
fn only_the_wire_module_knows_kafka_protocol() {
    let others: Vec<_> = LAYERS.concat().into_iter().filter(|&module| module != "wire").collect();
    assert_absent(&others, &["kafka_protocol"]);
}

#[test]
fn the_checkpoint_sink_uses_only_the_public_handles() {
    assert_absent(&["checkpoint"], &paths(&LAYERS[1..].concat()));
}

#[test]
fn the_test_cluster_and_the_checker_share_no_protocol_logic_with_the_client() {
    assert_absent(&["testing"], &paths(&["batch", "driver", "protocol", "types", "varint"]));
    for (file, code) in sources("testing") {
        assert_eq!(
            code.matches("crate::wire::").count(),
            code.matches("crate::wire::guard").count(),
            "{file}"
        );
    }
}

#[test]
fn the_pipeline_uses_only_values_and_handles() {
    assert_absent(&["pipeline"], &paths(&LAYERS[1..4].concat()));
}
