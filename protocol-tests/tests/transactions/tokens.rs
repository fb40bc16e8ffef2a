//! Prepared transactions that are ended by their tokens, after their producers are gone.

use std::time::Duration;

use futures::{StreamExt, stream};
use kafka_protocol::messages::{ApiKey, InitProducerIdRequest, InitProducerIdResponse};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use kafka_txn::testing::{Api, Fault};
use kafka_txn::{
    Client, ErrorKind, PreparedAbortError, PreparedCommitError, PreparedToken, ProducerConfig,
    ProducerIdentity, TcpConnector, TransactionalProducer,
};
use protocol_tests::bed::{Bed, eventually, soon};

use crate::raw;
use crate::rig::{Rig, on_each_version};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Committed,
    Lost,
    CannotTell,
}
use Verdict::*;

async fn commit(client: &Client, token: &str) -> Verdict {
    match client.commit_prepared(&token.parse().unwrap()).await {
        Ok(()) => Committed,
        Err(PreparedCommitError::Lost(_)) => Lost,
        Err(PreparedCommitError::Unknown(cause)) if !cause.is_retriable() => CannotTell,
        Err(error) => panic!("{error}"),
    }
}

async fn abort(client: &Client, token: &str) -> Result<(), PreparedAbortError> {
    client.abort_prepared(&token.parse().unwrap()).await
}

async fn prepare(rig: &Rig, producer: &mut TransactionalProducer, value: &str) -> String {
    rig.begin_with(producer, value).await.prepare().await.unwrap().token().to_string()
}

/// Prepares in a process that is then killed.
async fn prepare_and_crash(rig: &Rig, value: &str) -> String {
    let process = rig.faults.connector(TcpConnector::default());
    let client = Client::builder([&rig.bootstrap]).connector(process.clone()).connect_lazily().await.unwrap();
    let config = ProducerConfig::new().transaction_timeout(Duration::from_secs(600));
    let mut producer = client.transactional_producer(&rig.id, config).await.unwrap();
    let token = prepare(rig, &mut producer, value).await;
    process.crash();
    token
}

/// Prepares a transaction, and waits until the broker has aborted it.
async fn prepare_and_time_out(rig: &Rig) -> String {
    let config = ProducerConfig::new().transaction_timeout(Duration::from_secs(1));
    // A slow machine can miss a short timeout even here.
    let token = eventually(async || {
        let mut producer = rig.producer_with(config.clone()).await;
        let transaction = producer.begin().await.unwrap();
        rig.send(&transaction, "timed out").await;
        Some(transaction.prepare().await.ok()?.token().to_string())
    })
    .await;
    rig.wait_for_state(&["CompleteAbort"]).await;
    token
}

#[tokio::test]
async fn a_new_process_commits_once_however_often_it_asks() {
    on_each_version(async |rig| {
        let token = prepare_and_crash(&rig, "kept").await;
        let (client, inits) = (rig.client().await, rig.faults.on(Api::InitProducerId).watch());
        for fault in [
            Fault::error(16),
            Fault::error(14),
            Fault::drop_request_and_cut(),
            Fault::error_after_applying(-1),
            Fault::drop_reply_and_cut(),
        ] {
            rig.faults.on(Api::EndTxn).once().inject(fault);
        }
        for _ in 0..2 {
            assert_eq!(commit(&client, &token).await, Committed);
        }
        assert!(matches!(abort(&client, &token).await, Err(PreparedAbortError::Committed(_))));
        assert_eq!(commit(&client, &token).await, Committed);
        assert_eq!((rig.visible().await, inits.hits()), (vec!["kept".to_owned()], 0));
    })
    .await;
}

#[tokio::test]
async fn a_new_process_aborts_and_then_nobody_can_commit() {
    on_each_version(async |rig| {
        let token = prepare_and_crash(&rig, "dropped").await;
        for _ in 0..2 {
            abort(&rig.direct, &token).await.unwrap();
            assert_eq!(commit(&rig.direct, &token).await, Lost);
        }
        assert_eq!(rig.visible().await, [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn an_old_token_never_ends_a_later_transaction_of_its_id() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let first = prepare(&rig, &mut producer, "checkpoint 1").await;
        producer.prepared().unwrap().commit().await.unwrap();
        assert_eq!(commit(&rig.direct, &first).await, Committed);

        let third = rig.begin_with(&mut producer, "checkpoint 3").await;
        assert_eq!(commit(&rig.direct, &first).await, CannotTell);
        assert!(matches!(abort(&rig.direct, &first).await, Err(PreparedAbortError::Unknown(_))));
        rig.wait_for_state(&["Ongoing"]).await;
        // Under version 1 this leaves what a timeout of the first would have left, but for the start time.
        third.abort().await.unwrap();
        assert_eq!(commit(&rig.direct, &first).await, CannotTell);
        assert_eq!(rig.visible().await, ["checkpoint 1"]);
    })
    .await;
}

#[tokio::test]
async fn an_aborted_token_never_takes_the_credit_for_a_later_commit() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let token = prepare(&rig, &mut producer, "dropped").await;
        producer.prepared().unwrap().abort().await.unwrap();
        rig.assert_goes_on(&mut producer, &[]).await;
        assert_eq!(commit(&rig.direct, &token).await, CannotTell);
    })
    .await;
}

#[tokio::test]
async fn a_committed_token_never_takes_the_blame_for_an_abort_of_nothing() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let token = prepare(&rig, &mut producer, "kept").await;
        producer.prepared().unwrap().commit().await.unwrap();
        // The coordinator hears of the next transaction only by its abort, so no write gives it a start time.
        rig.faults.on(Api::Produce).once().inject(Fault::error(87));
        let next = producer.begin().await.unwrap();
        rig.send(&next, "refused").await;
        next.commit().await.unwrap_err();
        rig.wait_for_state(&["CompleteAbort", "Empty"]).await;
        assert_eq!(commit(&rig.direct, &token).await, CannotTell);
        assert!(matches!(abort(&rig.direct, &token).await, Err(PreparedAbortError::Unknown(_))));
    })
    .await;
}

/// A broker that was cut off before the transaction began refuses to commit it.
#[tokio::test]
async fn a_refusal_from_a_coordinator_that_is_out_of_date_is_no_loss() {
    on_each_version(async |rig| {
        let mut producer = rig.producer().await;
        let token = prepare(&rig, &mut producer, "kept").await;
        let refusal = rig.faults.on(Api::EndTxn).commits().inject(Fault::error(48));
        let by_token = rig.client().await.commit_prepared(&token.parse().unwrap()).await;
        for result in [by_token, producer.prepared().unwrap().commit().await] {
            assert!(matches!(result, Err(PreparedCommitError::Unknown(_))), "{result:?}");
        }
        refusal.remove();
        assert_eq!(commit(&rig.direct, &token).await, Committed);
        assert_eq!(rig.visible().await, ["kept"]);
    })
    .await;
}

#[tokio::test]
async fn a_timeout_is_a_loss_until_the_id_moves_on() {
    on_each_version(async |rig| {
        let token = prepare_and_time_out(&rig).await;
        for _ in 0..2 {
            assert_eq!(commit(&rig.direct, &token).await, Lost);
            abort(&rig.direct, &token).await.unwrap();
        }
        rig.successor().await;
        assert_eq!(commit(&rig.direct, &token).await, CannotTell);
        assert_eq!(rig.visible().await, [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn a_witness_tells_each_outcome_after_the_id_has_moved_on() {
    on_each_version(async |rig| {
        let mut tokens = Vec::new();
        // The first loss has only the starting value to go by, and the later commits reuse the numbers of losses.
        for verdict in [Lost, Committed, Lost, Lost, Committed, Committed, Lost] {
            let mut producer = rig.producer().await;
            producer.keep_witness(&rig.topic).await.unwrap();
            tokens.push((prepare(&rig, &mut producer, &format!("{verdict:?}")).await, verdict));
            if verdict == Committed {
                producer.prepared().unwrap().commit().await.unwrap();
            }
            rig.successor().await;
            for (token, verdict) in &tokens {
                assert_eq!(commit(&rig.direct, token).await, *verdict);
                assert_eq!(abort(&rig.direct, token).await.is_ok(), *verdict == Lost);
            }
        }
        assert_eq!(rig.visible().await, ["Committed"; 3]);
    })
    .await;
}

#[tokio::test]
async fn a_witness_that_was_overwritten_tells_nothing() {
    on_each_version(async |mut rig| {
        let mut producer = rig.producer().await;
        producer.keep_witness(&rig.topic).await.unwrap();
        let token = prepare(&rig, &mut producer, "kept").await;
        producer.prepared().unwrap().commit().await.unwrap();
        let mut successor = rig.successor().await;
        rig.group = format!("{}.witness", rig.id);
        rig.direct.commit_offsets(rig.offsets(0)).await.unwrap();
        assert_eq!(commit(&rig.direct, &token).await, CannotTell);
        assert_eq!(successor.keep_witness(&rig.topic).await.unwrap_err().kind(), ErrorKind::Config);
    })
    .await;
}

#[tokio::test]
async fn an_expired_id_cannot_tell() {
    for version in [1, 2] {
        let rig = Rig::on(Bed::in_process(version).await).await;
        let token = prepare_and_crash(&rig, "kept").await;
        assert_eq!(commit(&rig.direct, &token).await, Committed);
        assert_eq!(rig.visible().await, ["kept"]);
        rig.cluster().unwrap().forget_transactional_id(&rig.id).unwrap();
        assert_eq!(commit(&rig.direct, &token).await, CannotTell);
    }
}

#[tokio::test]
async fn a_silent_coordinator_is_worth_asking_again() {
    on_each_version(async |rig| {
        let token: PreparedToken = prepare_and_crash(&rig, "kept").await.parse().unwrap();
        let client = rig.builder().operation_timeout(Duration::from_millis(300)).connect().await.unwrap();
        rig.faults.on(Api::EndTxn).inject(Fault::drop_reply());
        let result = client.commit_prepared(&token).await;
        assert!(matches!(&result, Err(PreparedCommitError::Unknown(it)) if it.is_retriable()), "{result:?}");
        rig.direct.commit_prepared(&token).await.unwrap();
        assert_eq!(rig.visible().await, ["kept"]);
    })
    .await;
}

#[tokio::test]
async fn a_token_does_nothing_on_another_cluster() {
    let rig = Rig::on(Bed::start().await).await;
    let token: PreparedToken = prepare_and_crash(&rig, "kept").await.parse().unwrap();
    rig.faults.on(Api::Metadata).inject(Fault::cluster_id("another"));
    for client in [rig.client().await, rig.builder().connect_lazily().await.unwrap()] {
        assert_eq!(client.abort_prepared(&token).await.unwrap_err().cause().kind(), ErrorKind::Config);
    }
    rig.direct.commit_prepared(&token).await.unwrap();
}

/// A real broker takes 32,766 requests to get to the last epoch.
mod epochs {
    use super::*;

    async fn use_up_all_but_the_last(rig: &Rig) {
        rig.successor().await;
        if let Some(cluster) = rig.cluster() {
            return cluster.set_producer_epoch(&rig.id, 32765).unwrap();
        }
        let (coordinator, _) = raw::describe_transaction(&rig.direct, &rig.id).await;
        let mut body = Vec::new();
        let id = StrBytes::from_string(rig.id.clone()).into();
        let request = InitProducerIdRequest::default().with_transactional_id(Some(id));
        request.with_transaction_timeout_ms(60_000).encode(&mut body, 4).unwrap();
        let key = ApiKey::InitProducerId as i16;
        let requests =
            stream::iter(0..32765).map(|_| rig.direct.raw_request(coordinator, key, 4, body.clone().into()));
        let mut replies = requests.buffered(32);
        while let Some(reply) = soon(replies.next()).await {
            assert_eq!(InitProducerIdResponse::decode(&mut reply.unwrap(), 4).unwrap().error_code, 0);
        }
    }

    #[tokio::test]
    async fn a_commit_at_the_last_epoch_is_still_known_after_a_crash() {
        // `on_each_version` would count all those requests against one time limit.
        let mut beds = vec![Bed::start().await];
        if beds[0].cluster().is_some() {
            beds.push(Bed::in_process(1).await);
        }
        for bed in beds {
            let rig = Rig::on(bed).await;
            use_up_all_but_the_last(&rig).await;
            soon(commit_at_the_last(&rig)).await;
        }
    }

    async fn commit_at_the_last(rig: &Rig) {
        let mut producer = rig.producer().await;
        let ProducerIdentity { producer_id, epoch } = producer.identity();
        assert_eq!(epoch, 32766);
        let token = prepare(rig, &mut producer, "kept").await;
        producer.prepared().unwrap().commit().await.unwrap();
        assert_eq!(rig.visible().await, ["kept"]);
        assert_eq!(commit(&rig.direct, &token).await, Committed);

        rig.assert_goes_on(&mut producer, &["kept"]).await;
        assert_ne!(producer.identity().producer_id, producer_id);
        assert_eq!(commit(&rig.direct, &token).await, CannotTell);
    }
}
