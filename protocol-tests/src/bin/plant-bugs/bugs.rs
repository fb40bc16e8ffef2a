//! Mistakes that Kafka clients make, as edits to this one.

/// Replaces `right` with `wrong`, in which `RIGHT` stands for the old text and `BUG` for the switch.
pub(crate) struct Bug {
    pub(crate) name: &'static str,
    pub(crate) file: &'static str,
    pub(crate) right: &'static str,
    pub(crate) wrong: &'static str,
}

const WINDOW: &str = "src/protocol/idempotence/window.rs";
const TRANSACTION: &str = "src/protocol/transaction/mod.rs";
const REPLIES: &str = "src/protocol/transaction/replies.rs";
const FILTER: &str = "src/protocol/fetch/filter.rs";
const CHECKPOINT: &str = "src/pipeline/runner/checkpoint.rs";
const RECOVERY: &str = "src/pipeline/runner/recovery.rs";

/// Each list has the scenario that must find its bugs.
pub(crate) const BUGS: &[(&str, &[Bug])] = &[("core", CORE), ("pipelines", PIPELINES)];

const CORE: &[Bug] = &[
    Bug {
        name: "restamp-a-batch-in-doubt",
        file: WINDOW,
        right: "stamped.presence == Presence::Absent",
        wrong: "(BUG || RIGHT)",
    },
    Bug {
        name: "reuse-given-up-sequences",
        file: WINDOW,
        right: "self.open_hole(index, stamped.stamp.identity, out);",
        wrong: "if BUG && self.stamped.is_empty() { self.next = Some(stamped.stamp); } else { RIGHT }",
    },
    Bug {
        name: "pipeline-before-the-first-ack",
        file: WINDOW,
        right: "if trusted {",
        wrong: "if trusted || BUG {",
    },
    Bug {
        name: "unanswered-means-not-sent",
        file: "src/protocol/connection.rs",
        right: "sent.frame_end <= written",
        wrong: "RIGHT && !BUG",
    },
    Bug {
        name: "split-repeats-sequences",
        file: "src/protocol/idempotence/pending.rs",
        right: "self.stamp.sequence.after(before)",
        wrong: "self.stamp.sequence.after(if BUG { 0 } else { before })",
    },
    Bug {
        name: "no-bump-after-unanswered-end",
        file: REPLIES,
        right: "ending.footprint.taints_epoch |= setback.taints_epoch()",
        wrong: "RIGHT && !BUG",
    },
    Bug {
        name: "doubt-is-forgotten",
        file: REPLIES,
        right: "ending.in_doubt |= setback.may_be_applied && committing;",
        wrong: "if !BUG { RIGHT }",
    },
    Bug {
        name: "not-coordinator-means-no",
        file: "src/protocol/classify.rs",
        right: "matches!(coordinator(code), Some(Action::Retry | Action::Refind))",
        wrong: "RIGHT && !BUG",
    },
    Bug {
        name: "commit-after-a-failed-record",
        file: WINDOW,
        right: "self.authority.note(Incident::Failed(failure.cause()));",
        wrong: "if !BUG { RIGHT }",
    },
    Bug {
        name: "commit-after-a-dropped-send",
        file: "src/driver/producer/sending.rs",
        right: "if !self.finished {",
        wrong: "if !self.finished && !BUG {",
    },
    Bug {
        name: "commit-after-refused-offsets",
        file: REPLIES,
        right: "*code != ErrorCode::NONE",
        wrong: "RIGHT && !(BUG && *code == ErrorCode::ILLEGAL_GENERATION)",
    },
    Bug {
        name: "late-offsets-overwrite-newer",
        file: REPLIES,
        right: "open.groups_in_doubt.contains(&asked.group)",
        wrong: "RIGHT && !BUG",
    },
    Bug {
        name: "end-before-the-writes-drain",
        file: TRANSACTION,
        right: "self.leave_open(tick, windows.is_drained());",
        wrong: "self.leave_open(tick, windows.is_drained() || BUG);",
    },
    Bug {
        name: "new-epoch-is-not-adopted",
        file: REPLIES,
        right: "from.identity = next;",
        wrong: "if !BUG { RIGHT }",
    },
    Bug {
        name: "aborted-producer-never-cleared",
        file: FILTER,
        right: "self.aborting.remove(&producer);",
        wrong: "if !BUG { RIGHT }",
    },
    Bug {
        name: "aborted-list-is-trusted-sorted",
        file: FILTER,
        right: "sort_by_key(&mut aborted, |transaction| std::cmp::Reverse(transaction.first_offset));",
        wrong: "if BUG { aborted.reverse(); } else { RIGHT }",
    },
    Bug {
        name: "late-fetch-survives-a-seek",
        file: "src/protocol/fetch/cursor.rs",
        right: "self.awaiting = None;",
        wrong: "if !BUG { RIGHT }",
    },
    Bug {
        name: "batch-is-not-trimmed",
        file: "src/consumer/mod.rs",
        right: "from.offset..stop",
        wrong: "(if BUG { 0 } else { from.offset })..stop",
    },
];

const PIPELINES: &[Bug] = &[
    Bug {
        name: "no-rewind-after-an-abort",
        file: RECOVERY,
        right: "lane.checkpoint().map_or(",
        wrong: "lane.checkpoint().filter(|_| !BUG).map_or(",
    },
    Bug {
        name: "no-rewind-before-a-first-commit",
        file: "src/pipeline/lanes.rs",
        right: "self.committed.or(self.origin)",
        wrong: "if BUG { self.committed } else { RIGHT }",
    },
    Bug {
        name: "unstable-offsets-are-read",
        file: "src/wire/calls/offsets.rs",
        right: "with_require_stable(true)",
        wrong: "with_require_stable(!BUG)",
    },
    Bug {
        name: "offsets-name-no-member",
        file: "src/protocol/offsets.rs",
        right: "self.tenure.as_ref()",
        wrong: "RIGHT.filter(|_| !BUG)",
    },
    Bug {
        name: "unknown-commit-is-done-again",
        file: RECOVERY,
        right: "if is_unsettled {",
        wrong: "if is_unsettled && !BUG {",
    },
    Bug {
        name: "offsets-pass-unfinished-records",
        file: CHECKPOINT,
        right: ".unfinished()",
        wrong: "RIGHT.filter(|_| !BUG)",
    },
    Bug {
        name: "rejected-output-is-kept",
        file: "src/pipeline/effects.rs",
        right: "self.buffer.cut_back(self.current.outputs_from);",
        wrong: "if !BUG { RIGHT }",
    },
    Bug {
        name: "state-survives-an-abort",
        file: "src/pipeline/worker.rs",
        right: "self.effects.state.undo(0);",
        wrong: "if !BUG { RIGHT }",
    },
    Bug {
        name: "restore-ends-at-the-stable-offset",
        file: "src/pipeline/state/changelog.rs",
        right: "log.high_watermark()",
        wrong: "if BUG { log.last_stable_offset() } else { RIGHT }",
    },
    Bug {
        name: "late-commit-moves-offsets-back",
        file: "src/pipeline/config.rs",
        right: "monotonic_commits(order == Order::OffsetsFirst)",
        wrong: "monotonic_commits(order == Order::OffsetsFirst && !BUG)",
    },
];
