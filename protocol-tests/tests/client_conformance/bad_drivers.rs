//! A driver that hangs, dies or talks nonsense fails the check, and the run goes on.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::kit::{DRIVER, KIT, Outcome, Run, run};

const HELLO: &str = r#"read _; echo '{"result":"ok","client":"sham","version":"0"}'"#;
const WRITING: [&str; 2] = ["producer.stores-in-order", "format.writes-fields"];
const READING: [&str; 2] = ["consumer.reads-in-order", "format.reads-fields"];

/// A driver that says hello, and then gives the same reply to every command.
fn parrot(reply: &str) -> String {
    format!("{HELLO}; while read _; do printf '%s\\n' '{reply}'; done")
}

/// Both checks must fail for the given reason, one after the other.
#[track_caller]
fn assert_fails(driver: &str, deadline: &str, checks: [&str; 2], reason: &str) -> Vec<Outcome> {
    let run =
        run(&[&["--driver", driver, "--deadline", deadline, "--jobs", "1", "--exact"][..], &checks].concat());
    let outcomes = run.outcomes();
    assert_eq!((run.status, outcomes.len()), (Some(1), 2));
    for outcome in &outcomes {
        assert!(outcome.verdict == "failed" && outcome.reason.contains(reason), "{outcome}");
    }
    outcomes
}

#[test]
fn silence_ends_at_the_deadline() {
    assert_fails("sleep 600", "1", WRITING, "deadline");
    assert_fails(&format!("{HELLO}; sleep 600"), "1", READING, "deadline");
    assert_fails(&parrot(r#"{"result":"ok","records":[]}"#), "1", READING, "deadline");
}

#[test]
fn a_flood_on_stderr_does_not_hold_the_deadline_up() {
    for outcome in assert_fails("yes noise >&2", "1", WRITING, "deadline") {
        assert!(outcome.exchange.len() < 10_000, "{outcome}");
    }
}

#[test]
fn death_is_reported_with_the_last_words() {
    assert_fails("false", "60", WRITING, "ended without a reply to `hello`");
    let dying = format!("{HELLO}; read _; echo out of cheese >&2; kill -9 $$");
    for outcome in assert_fails(&dying, "60", WRITING, "ended without a reply to `producer`") {
        assert!(outcome.exchange.contains("out of cheese"), "{outcome}");
    }
}

#[test]
fn a_command_that_cannot_be_run_is_bad_usage() {
    for driver in ["no-such-driver-anywhere", "/dev/null"] {
        let output = Command::new(KIT).args(["client", "--driver", driver]).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &[][..]), "{complaint}");
        assert!(complaint.contains("--driver cannot be run") && complaint.contains(driver), "{complaint}");
    }
}

#[test]
fn a_flood_of_large_records_is_not_kept() {
    let flood = format!(
        r#"{HELLO}; value=$(printf '%01000000d' 0); while read _; do
            printf '{{"result":"ok","records":[{{"partition":0,"offset":0,"value":"%s"}}]}}\n' "$value"
        done"#
    );
    assert_fails(&flood, "60", READING, "come to more than 16 MiB");
}

#[test]
fn an_error_without_records_is_in_the_exchange() {
    let failing = r#"{"result":"error","records":[],"message":"jammed"}"#;
    let driver = format!(r#"{HELLO}; read _; echo '{{"result":"ok"}}'; read _; echo '{failing}'"#);
    for outcome in assert_fails(&driver, "60", READING, "jammed") {
        assert!(outcome.exchange.contains(failing), "{outcome}");
    }
}

#[test]
fn nonsense_is_named() {
    assert_fails("yes hello", "60", WRITING, "is not JSON");
    assert_fails("cat /dev/zero", "60", WRITING, "does not end within 16 MiB");
    assert_fails("cat", "60", WRITING, "needs a `result`");
    assert_fails(r#"yes '{"result":"ok"}'"#, "60", WRITING, "has no valid `client`");
    assert_fails(&parrot("[1]"), "60", WRITING, "needs a `result`");
    assert_fails(&parrot(r#"{"result":"ok","deliveries":[]}"#), "60", WRITING, "has 0 deliveries");
    assert_fails(&parrot(r#"{"result":"ok","records":7}"#), "60", READING, "has no valid `records`");
    let negative = r#"{"result":"ok","records":[{"partition":0,"offset":-1,"value":""}]}"#;
    assert_fails(&parrot(negative), "60", READING, "has the record");
}

#[test]
fn a_driver_that_agrees_to_everything_is_contradicted_by_the_log() {
    let checks = ["transaction.commit-shows-all", "transaction.back-to-back"];
    let agreeing = format!(
        r#"{HELLO}; while read line; do case $line in
            *'"send"'*) sent="$sent"',{{"result":"written"}}'; echo '{{"result":"ok"}}' ;;
            *'"flush"'*) echo '{{"result":"ok","deliveries":['"${{sent#,}}"']}}'; sent= ;;
            *'"commit"'*) echo '{{"result":"committed"}}' ;;
            *) echo '{{"result":"ok"}}' ;;
        esac; done"#
    );
    assert_fails(&agreeing, "60", checks, "is in no log");
}

#[test]
fn what_a_driver_does_not_offer_is_unsupported_and_no_failure() {
    let run =
        run(&["--driver", &parrot(r#"{"result":"unsupported","message":"no groups"}"#), "group.copies-once"]);
    assert_eq!(run.outcomes().len(), 2);
    assert!(run.outcomes().iter().all(|it| it.verdict == "unsupported" && it.reason == "no groups"));
    assert_nothing_checked(&run);
}

#[test]
fn a_driver_that_always_gives_up_has_no_success() {
    let driver = format!(
        r#"{HELLO}; read _; echo '{{"result":"ok"}}'; while read _; do echo '{{"result":"error"}}'; done"#
    );
    let run = run(&["--driver", &driver, "commit.lost-reply"]);
    assert_eq!(run.outcomes()[0].verdict, "inconclusive");
    assert_nothing_checked(&run);
}

#[track_caller]
fn assert_nothing_checked(run: &Run) {
    assert_eq!(run.status, Some(2));
    assert!(run.report["shortfall"].as_str().unwrap().starts_with("nothing could be checked"));
}

#[test]
fn a_drivers_text_cannot_steer_the_terminal_or_break_the_xml() {
    let driver = parrot(r#"{"result":"error","message":"\u001b[2J\u0000\u009b\u202e]]></failure>"}"#);
    for format in ["table", "junit", "json"] {
        let arguments = ["client", "--format", format, "--driver", &driver, WRITING[0]];
        let printed = String::from_utf8(Command::new(KIT).args(arguments).output().unwrap().stdout).unwrap();
        assert!(
            printed.contains("[2J") && !printed.contains(['\u{1b}', '\0', '\u{9b}', '\u{202e}']),
            "{printed}"
        );
        assert!(format != "junit" || printed.matches("</failure>").count() == 1, "{printed}");
    }
    assert_fails(&driver, "60", WRITING, "\u{1b}[2J\0\u{9b}\u{202e}]]>");
}

#[test]
fn no_process_of_a_driver_outlives_the_run() {
    // Each driver leaves a child behind that holds the kit's stdout open, as its descriptor 3.
    let script = r#"exec 3>&1; exec "$0" client --driver "sleep 120 & $1" producer.stores-in-order"#;
    let started = Instant::now();
    let output = Command::new("sh").args(["-c", script, KIT, DRIVER]).output().unwrap();
    assert!(output.status.success());
    assert!(started.elapsed() < Duration::from_secs(120), "a child lived on");
}
