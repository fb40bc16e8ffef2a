//! One line of JSON in, one line of JSON out.

use std::io::{self, Write};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

/// Answers commands until stdin ends.
pub(crate) async fn serve(mut obey: impl AsyncFnMut(Value) -> Value) -> io::Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let reply = obey(serde_json::from_str(&line)?).await;
        writeln!(io::stdout(), "{reply}")?;
    }
    Ok(())
}
