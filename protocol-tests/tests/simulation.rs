//! A fixed set of seeds. Replay one with `cargo run -p protocol-tests --bin simulate -- --seed N`.

/// The name lets `--skip seeded::` leave out these tests, which take minutes.
mod seeded {
    use protocol_tests::simulation::{Scenario, run_many, with_a_crash_at_every_step};
    use protocol_tests::workload::Tally;

    #[test]
    fn three_hundred_seeds_run_clean_and_repeat_exactly() {
        let summary = run_many(Scenario::Core, 0..300, 2, true, 3);
        assert_eq!(summary.failures, []);
        assert_eq!(summary.clean, 300);
        // A simulation in which nothing ever fails, or nothing ever works, would be clean too.
        let Tally {
            acknowledged,
            not_written,
            possibly_written,
            committed,
            aborted,
            unknown_commits,
            fenced,
            read,
            ..
        } = summary.tally;
        for count in
            [acknowledged, not_written, possibly_written, committed, aborted, unknown_commits, fenced, read]
        {
            assert!(count >= 20, "{:?}", summary.tally);
        }
    }

    #[test]
    fn pipelines_keep_their_guarantee_and_repeat_exactly() {
        let summary = run_many(Scenario::Pipelines, 0..60, 2, true, 3);
        assert_eq!(summary.failures, []);
        let Tally { checkpoints, undone, fenced, .. } = summary.tally;
        assert!(
            summary.clean == 60 && checkpoints >= 1000 && undone >= 50 && fenced >= 10,
            "{:?}",
            summary.tally
        );
    }

    #[test]
    fn state_survives_a_crash_at_every_step() {
        let runs = with_a_crash_at_every_step(1).inspect(|run| assert_eq!(run.findings, [""; 0]));
        assert!(runs.count() >= 100);
    }

    /// Replay a seed with `cargo run -p protocol-tests --bin simulate-sink -- --seed N`.
    mod sink {
        use protocol_tests::simulation::sink::{at_every_step, run};

        #[test]
        fn seeds_run_clean_and_repeat_exactly() {
            let (mut recoveries, mut losses) = (0, 0);
            for seed in 0..150 {
                let first = run(seed, true);
                assert_eq!(first.findings, [""; 0], "seed {seed}");
                assert!(seed % 5 > 0 || run(seed, true) == first, "seed {seed} gave another trace");
                recoveries += first.recoveries;
                losses += usize::from(first.lost);
            }
            assert!(recoveries >= 50 && losses >= 2, "{recoveries} recoveries, {losses} losses");
        }

        #[test]
        fn a_kill_or_a_pause_at_any_step_loses_and_doubles_nothing() {
            let mut recoveries = 0;
            for run in at_every_step(3) {
                assert_eq!(run.findings, [""; 0]);
                recoveries += run.recoveries;
            }
            assert!(recoveries >= 100, "{recoveries} recoveries");
        }
    }
}
