//! The mistakes that the client can be told to make.

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Defect {
    /// Writes batches without a producer id or sequence
    NoSequences,
    /// Takes any answer to a Produce for success
    IgnoresProduceErrors,
    /// Takes a request for done when its connection is lost
    AssumesDelivery,
    /// Retries a refused record behind those that were sent after it
    RetriesAtTheBack,
    /// Sends records again, as new ones, when a Produce went unanswered
    ResendsAsNew,
    /// Reports a record that may be stored as not written
    DoubtMeansNotWritten,
    /// Reports every record as written and every transaction as committed
    HidesFailures,
    /// Counts offsets from 0, and does not read them from the broker
    CountsOffsets,
    /// Turns null values into empty ones
    NullIsEmpty,
    /// Compresses only the first 64 KiB of a value
    OneBlockOnly,

    /// Commits when it is asked to abort
    AlwaysCommits,
    /// Aborts when it is asked to commit
    AlwaysAborts,
    /// Commits an open transaction when it closes
    CloseCommits,
    /// Cannot commit a transaction without records
    RefusesEmpty,
    /// Ends a transaction without a flush, and keeps its queue for the next
    KeepsQueue,
    /// Goes on without transactions if its coordinator is not ready
    FallsBackToPlain,
    /// Takes CONCURRENT_TRANSACTIONS at its start for a fatal error
    GivesUpWhenBusy,
    /// Takes any answer to an EndTxn for success
    IgnoresEndErrors,
    /// Reports a commit as aborted if its first attempt failed
    DoubtMeansAborted,
    /// Aborts without telling the coordinator
    AbortsLocally,
    /// Speaks transaction version 1, and keeps its epoch after a request went unanswered
    KeepsEpoch,
    /// Initializes again when it is fenced, and goes on where it was
    ResumesAfterFence,

    /// Reads uncommitted records whatever it is told
    IgnoresIsolation,
    /// Hides a producer's commits once it has seen an abort of that producer
    NeverForgetsAbort,
    /// Relies on the list of aborted transactions being sorted
    AssumesSortedAborts,
    /// Overlooks aborted transactions that began before the fetch
    MissesEarlierAborts,
    /// Delivers the aborted records of compressed batches
    FiltersUncompressedOnly,
    /// Delivers markers as records
    DeliversMarkers,
    /// Starts at the beginning of the log, whatever offset it is given
    IgnoresStart,
    /// Lets a fetch that is under way undo a seek
    IgnoresSeek,
    /// Hands out each batch backwards
    ReversesRecords,
    /// Moves past a batch when its fetch fails or is cut off
    SkipsUnfetched,
    /// Does not verify checksums
    IgnoresChecksums,
    /// Ignores the flag for the broker's timestamps
    IgnoresLogAppendTime,
    /// Takes the first 16 bytes of every snappy batch for Java's header
    AssumesSnappyFraming,

    /// Never sends the group's offsets
    ForgetsOffsets,
    /// Takes any answer to a TxnOffsetCommit for success
    IgnoresOffsetErrors,
    /// Commits the output first, and the offsets in a transaction of their own
    SeparateOffsets,
    /// Reads on after an abort
    NoRewind,
    /// Starts each partition that it is assigned at the beginning
    IgnoresGroupOffsets,
    /// Takes an error in OffsetFetch to mean that there is no offset
    IgnoresLookupErrors,
    /// Asks for the group's offsets without `require_stable`
    UnstableOffsets,
}
