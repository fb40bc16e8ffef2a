//! `proxy BROKER ROUND_TRIP_MS` puts a cluster at a distance. It prints the address for clients, and runs until
//! its standard input closes.

use std::time::Duration;

use kafka_txn::testing::{Faults, Proxy};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [broker, round_trip] = &words[..] else { return Err("usage: proxy BROKER ROUND_TRIP_MS".into()) };
    let (faults, each_way) = (Faults::new(), Duration::from_millis(round_trip.parse()?) / 2);
    faults.set_journal_length(0);
    faults.set_latency(move |_| each_way);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let proxy = Proxy::start(&broker.parse()?, &faults).await?;
        println!("{}", proxy.address());
        tokio::task::spawn_blocking(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink())).await??;
        Ok(())
    })
}
