//! One process of the driver, and the lines that go to and from it.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use super::transcript::Transcript;
use crate::check::{Checked, Finding};

const PROTOCOL: u32 = 1;
/// For one reply, and for all of a process together, since a check keeps what they hold.
const MAX_REPLY_BYTES: u64 = 16 << 20;
const MAX_STDERR_LINES: usize = 40;
const MAX_STDERR_LINE_BYTES: u64 = 500;
/// How long a driver that has closed its pipes gets to finish its last words.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Dropping it is a crash: the process and all that it started get SIGKILL.
pub(super) struct Driver {
    /// What transcripts call this process.
    pub(super) name: String,
    /// Never waited for before the kill, so that its id cannot pass to another process.
    shell: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    stderr: JoinHandle<String>,
    transcript: Transcript,
    /// The command that has no reply yet.
    unanswered: Option<(Duration, Value)>,
    /// The bytes of its replies so far, but for idle polls.
    heard: u64,
}

/// A reply with one of the results that its command allows.
pub(super) struct Reply {
    command: String,
    body: Value,
}

impl Driver {
    pub(super) async fn start(command: &str, name: &str, transcript: &Transcript) -> Checked<Self> {
        let mut driver = Self::spawn(command, name, transcript)?;
        driver.greet().await?;
        Ok(driver)
    }

    pub(super) fn spawn(command: &str, name: &str, transcript: &Transcript) -> Checked<Self> {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(command).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut shell =
            shell.spawn().map_err(|error| Finding::failed(format_args!("cannot start `sh`: {error}")))?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (shell.stdin.take(), shell.stdout.take(), shell.stderr.take())
        else {
            return Err(Finding::failed("the driver has no pipes"));
        };
        Ok(Self {
            name: name.to_owned(),
            shell,
            stdin,
            stdout: BufReader::new(stdout),
            stderr: tokio::spawn(overhear(stderr, name.to_owned(), transcript.clone())),
            transcript: transcript.clone(),
            unanswered: None,
            heard: 0,
        })
    }

    /// Gives the client's name and version.
    pub(super) async fn greet(&mut self) -> Checked<String> {
        let hello = self.ask(json!({"command": "hello", "protocol": PROTOCOL}), &["ok"]).await?;
        Ok(format!("{} {}", hello.field("client", Value::as_str)?, hello.field("version", Value::as_str)?))
    }

    /// Besides `results`, any command may be answered with `unsupported`, which ends the check.
    /// If the future is dropped, so must the driver be.
    pub(super) async fn ask(&mut self, command: Value, results: &[&str]) -> Checked<Reply> {
        let verb = command["command"].as_str().unwrap_or_default().to_owned();
        let mut line = format!("{command}\n").into_bytes();
        self.unanswered = Some((self.transcript.now(), command));
        // A driver that has died may have left a reply or nonsense behind, so the read decides.
        _ = self.stdin.write_all(&line).await;
        line.clear();
        let read = (&mut self.stdout).take(MAX_REPLY_BYTES).read_until(b'\n', &mut line).await;
        let body = serde_json::from_slice::<Value>(&line);
        let is_idle_poll = verb == "poll"
            && body.as_ref().is_ok_and(|it| it["result"] == "ok" && it["records"] == json!([]));
        if let Some((time, command)) = self.unanswered.take().filter(|_| !is_idle_poll) {
            self.transcript.note_at(time, format_args!("{} < {command}", self.name));
            self.transcript.note(format_args!(
                "{} > {}",
                self.name,
                String::from_utf8_lossy(&line).trim_end()
            ));
        }
        if read.is_err() || line.is_empty() {
            return Err(self.death(&verb).await);
        }
        if line.len() as u64 == MAX_REPLY_BYTES {
            return Err(Finding::failed(format_args!("the reply to `{verb}` does not end within 16 MiB")));
        }
        self.heard += if is_idle_poll { 0 } else { line.len() as u64 };
        if self.heard > MAX_REPLY_BYTES {
            return Err(Finding::failed("the driver's replies come to more than 16 MiB"));
        }
        let body = body
            .map_err(|error| Finding::failed(format_args!("the reply to `{verb}` is not JSON: {error}")))?;
        let reply = Reply { command: verb, body };
        match reply.result() {
            "unsupported" => Err(Finding::unsupported(reply.message())),
            result if results.contains(&result) => Ok(reply),
            _ => Err(reply.nonsense(format_args!("needs a `result` of {}", results.join(" or ")))),
        }
    }

    /// For the commands that carry nothing, and are answered with `ok` or `error`.
    pub(super) async fn order(&mut self, verb: &str) -> Checked<Said> {
        Ok(self.ask(json!({"command": verb}), &["ok", "error"]).await?.said("ok"))
    }

    /// The status that it has ended with. One that is still running is killed, and has none.
    pub(super) async fn exit_code(mut self) -> Option<i32> {
        self.kill();
        tokio::time::timeout(LAST_WORDS, self.shell.wait()).await.ok()?.ok()?.code()
    }

    fn kill(&self) {
        if let Some(group) = self.shell.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            _ = kill_process_group(group, Signal::KILL);
        }
    }

    async fn death(&mut self, verb: &str) -> Finding {
        let last_words = match tokio::time::timeout(LAST_WORDS, &mut self.stderr).await {
            Ok(Ok(line)) if !line.is_empty() => format!(": {line}"),
            _ => String::new(),
        };
        Finding::failed(format_args!("the driver ended without a reply to `{verb}`{last_words}"))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some((time, command)) = self.unanswered.take() {
            self.transcript.note_at(time, format_args!("{} < {command}", self.name));
            self.transcript.note(format_args!("{} has not replied to {}", self.name, command["command"]));
        }
        self.transcript.note(format_args!("{} is killed", self.name));
        self.kill();
        self.stderr.abort();
    }
}

/// Keeps the pipe from filling, notes the first lines, and returns the last.
async fn overhear(stderr: ChildStderr, name: String, transcript: Transcript) -> String {
    let (mut stderr, mut last) = (BufReader::new(stderr), String::new());
    for count in 0.. {
        let mut line = Vec::new();
        let Ok(1..) = (&mut stderr).take(MAX_STDERR_LINE_BYTES).read_until(b'\n', &mut line).await else {
            break;
        };
        last = String::from_utf8_lossy(&line).trim_end().to_owned();
        if count < MAX_STDERR_LINES {
            transcript.note(format_args!("{name} stderr: {last}"));
        }
        tokio::task::coop::consume_budget().await;
    }
    last
}

impl Reply {
    pub(super) fn result(&self) -> &str {
        self.body["result"].as_str().unwrap_or_default()
    }

    fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or("no message")
    }

    pub(super) fn field<'a, T>(
        &'a self,
        name: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Checked<T> {
        read(&self.body[name]).ok_or_else(|| self.nonsense(format_args!("has no valid `{name}`")))
    }

    pub(super) fn nonsense(&self, what: impl std::fmt::Display) -> Finding {
        Finding::failed(format_args!("the reply to `{}` {what}", self.command))
    }

    pub(super) fn said(&self, success: &str) -> Said {
        let failed = self.result() != success;
        Said(failed.then(|| format!("`{}` gave {}: {}", self.command, self.result(), self.message())))
    }
}

/// Whether the client did as it was asked, and if not, what it said. The check decides what that means.
#[derive(Default)]
#[must_use]
pub(super) struct Said(pub(super) Option<String>);

impl Said {
    pub(super) fn is_success(&self) -> bool {
        self.0.is_none()
    }

    /// The first failure of the two.
    pub(super) fn and(self, later: Self) -> Self {
        Self(self.0.or(later.0))
    }

    /// Nothing stood in the client's way.
    pub(super) fn or_fail(self) -> Checked {
        self.0.map_or(Ok(()), |why| Err(Finding::failed(format_args!("with nothing in its way, {why}"))))
    }

    /// The client may give up, but then it does not get to where the rule applies.
    pub(super) fn or_inconclusive(self) -> Checked {
        self.0.map_or(Ok(()), |why| Err(Finding::inconclusive(format_args!("the client gave up: {why}"))))
    }

    /// Either answer will do, as long as the log bears it out.
    pub(super) fn either_way(self) {}
}
