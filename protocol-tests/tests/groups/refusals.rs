//! What a member cannot get past, and other members that talk nonsense.

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    FindCoordinatorRequest, GroupId, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest,
    SyncGroupResponse,
};
use kafka_txn::testing::{Api, Fault, KafkaRelease, Resource};
use kafka_txn::{Assignor, Client, ErrorKind, GroupConfig, Topics};
use protocol_tests::bed::{Bed, eventually, soon};

use crate::member::Member;
use crate::rig::{BEAT, Kind, PARTITIONS, Rig, SECOND, call, cluster, has_kip_848, is_real, skip};

under!(every_kind:
    a_denied_group_is_fatal,
    a_denied_topic_is_named,
    denied_offsets_are_reported_until_they_are_allowed,
);
under!(classic: a_session_timeout_that_the_broker_refuses_is_fatal);
under!([eager]:
    sharing_no_assignor_is_fatal_for_the_newcomer,
    a_member_whose_subscription_is_garbage_gets_nothing,
    an_assignment_that_is_garbage_is_fatal,
    bad_settings_are_refused_at_once,
);
under!([kip_848]: an_unknown_broker_assignor_is_fatal);

/// It ends inside its first count. With a count that is too large, Kafka 3.9 never finishes the rebalance.
const GARBAGE: &[u8] = b"\0\0\0";

async fn expect_fatal(mut member: Member, kind: ErrorKind, cause: &str) {
    for error in [
        member.failure().await,
        member.failure().await,
        member.consumer.confirm_membership().await.unwrap_err(),
    ] {
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!((member.owned.len(), member.consumer.membership()), (0, None));
    member.consumer.close().await.unwrap();
}

async fn a_denied_group_is_fatal(rig: Rig) {
    for api in [Api::FindCoordinator, rig.kind.join(), rig.kind.heartbeat()] {
        let denial = rig.on(api, "a").inject(Fault::error(30));
        expect_fatal(
            rig.member_with("a", rig.config().instance_id("a")).await,
            ErrorKind::Authorization,
            &rig.group,
        )
        .await;
        denial.remove();
    }
}

async fn a_denied_topic_is_named(rig: Rig) {
    let Some(cluster) = rig.bed.cluster() else { return skip("the in-process cluster's controls") };
    cluster.deny(Resource::Topic(&rig.topic));
    let mut a = rig.member("a").await;
    if rig.kind == Kind::Kip848 {
        // The metadata's refusal may come before the heartbeat's.
        a.consumer.confirm_membership().await.unwrap_err();
        return expect_fatal(a, ErrorKind::Authorization, &rig.topic).await;
    }
    let error = a.failure().await;
    assert_eq!(error.kind(), ErrorKind::Authorization);
    assert!(error.to_string().contains(&rig.topic), "{error}");
    cluster.allow(Resource::Topic(&rig.topic));
    a.until_it_owns(PARTITIONS).await;
}

async fn denied_offsets_are_reported_until_they_are_allowed(rig: Rig) {
    let denial = rig.on(Api::OffsetFetch, "a").partition(&rig.topic, 0).inject(Fault::error(29));
    let mut a = rig.member("a").await;
    for _ in 0..2 {
        assert_eq!(a.failure().await.kind(), ErrorKind::Authorization);
    }
    assert_eq!(a.owned.len(), PARTITIONS - 1);
    denial.remove();
    while a.owned.len() < PARTITIONS {
        if let Ok(event) = a.consumer.recv().await {
            a.handle(event).await;
        }
    }
}

async fn a_session_timeout_that_the_broker_refuses_is_fatal(rig: Rig) {
    for session in [5 * BEAT, 3600 * SECOND] {
        let a = rig.member_with("a", rig.config().session_timeout(session)).await;
        expect_fatal(a, ErrorKind::Config, "group.min.session.timeout.ms").await;
    }
}

async fn sharing_no_assignor_is_fatal_for_the_newcomer(rig: Rig) {
    let mut a = rig.sole_member(rig.config().assignors([Assignor::Range])).await;
    let (generation, b) = (a.generation(), rig.member_with("b", Kind::Cooperative.config()).await);
    expect_fatal(b, ErrorKind::Config, "share none of the assignors cooperative-sticky").await;
    a.consumer.confirm_membership().await.unwrap();
    assert_eq!(a.generation(), generation);
}

async fn an_unknown_broker_assignor_is_fatal(rig: Rig) {
    let a = rig.member_with("a", rig.config().broker_assignor("nonsense")).await;
    expect_fatal(a, ErrorKind::Config, "UNSUPPORTED_ASSIGNOR").await;
    rig.sole_member(rig.config().broker_assignor("range")).await;
}

#[tokio::test]
async fn kip_848_is_fatal_on_kafka_3() {
    let bed = match is_real() {
        true => Bed::start().await,
        false => Bed::on(cluster().like(KafkaRelease::V3_9).start().await.unwrap()).await,
    };
    if has_kip_848(&bed).await {
        return skip("Kafka 3");
    }
    let rig = Rig::new(bed, Kind::Kip848).await;
    soon(expect_fatal(rig.member("a").await, ErrorKind::Unsupported, "KIP-848 groups need Kafka 4")).await;
}

async fn bad_settings_are_refused_at_once(rig: Rig) {
    let config = GroupConfig::new;
    for (group, topics, config, cause) in [
        ("", Topics::from("t"), config(), "group id"),
        ("g", Topics::named([""; 0]), config(), "no topic"),
        ("g", "a b".into(), config(), "a b"),
        ("g", "t".into(), config().instance_id(""), "instance id"),
        ("g", "t".into(), config().broker_assignor(""), "assignor"),
        ("g", "t".into(), config().assignors([]), "at least one assignor"),
        ("g", "t".into(), config().session_timeout(SECOND).heartbeat_interval(SECOND), "half the session"),
        ("g", "t".into(), config().max_poll_interval(std::time::Duration::MAX), "poll interval"),
    ] {
        let error = rig.bed.direct.group_consumer(group, topics, config).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(Topics::matching("a)(b").unwrap_err().kind(), ErrorKind::Config);
}

/// A static member that sends what the test says.
struct Stranger {
    client: Client,
    coordinator: i32,
    group: GroupId,
    joined: JoinGroupResponse,
}

impl Stranger {
    async fn new(rig: &Rig) -> Self {
        let client = rig.bed.client().await;
        let broker = client.brokers().await.unwrap().into_keys().next().unwrap();
        let request = FindCoordinatorRequest::default().with_key(rig.group.clone().into());
        let found = eventually(async || {
            Some(call(&client, broker, &request, 3).await).filter(|it| it.error_code == 0)
        })
        .await;
        Self {
            client,
            coordinator: found.node_id.0,
            group: GroupId(rig.group.clone().into()),
            joined: Default::default(),
        }
    }

    async fn join(&mut self) {
        let protocol =
            JoinGroupRequestProtocol::default().with_name("range".into()).with_metadata(GARBAGE.into());
        let request = JoinGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.joined.member_id.clone())
            .with_group_instance_id(Some("stranger".into()))
            .with_session_timeout_ms(120_000)
            .with_rebalance_timeout_ms(120_000)
            .with_protocol_type("consumer".into())
            .with_protocols(vec![protocol]);
        // Kafka 3.9 answers COORDINATOR_NOT_AVAILABLE while it drops an empty group.
        self.joined = eventually(async || {
            Some(call(&self.client, self.coordinator, &request, 5).await).filter(|it| it.error_code != 15)
        })
        .await;
        assert_eq!(self.joined.error_code, 0);
    }

    /// As the leader, it gives everybody garbage.
    async fn sync(&self) -> SyncGroupResponse {
        let assignments = self.joined.members.iter().map(|member| {
            SyncGroupRequestAssignment::default()
                .with_member_id(member.member_id.clone())
                .with_assignment(GARBAGE.into())
        });
        let request = SyncGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.joined.member_id.clone())
            .with_generation_id(self.joined.generation_id)
            .with_assignments(assignments.collect());
        call(&self.client, self.coordinator, &request, 3).await
    }

    async fn await_rebalance(&self) {
        let request = HeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.joined.member_id.clone())
            .with_generation_id(self.joined.generation_id);
        eventually(async || {
            (call(&self.client, self.coordinator, &request, 3).await.error_code == 27).then_some(())
        })
        .await;
    }
}

async fn a_member_whose_subscription_is_garbage_gets_nothing(rig: Rig) {
    let (mut a, mut stranger) = (rig.sole_member(rig.config()).await, Stranger::new(&rig).await);
    a.during(stranger.join()).await;
    let given = a.during(stranger.sync()).await.assignment;
    // The version, and then the number of topics.
    assert_eq!(given[2..6], [0; 4]);
    a.until(|a| a.revoked.len() == PARTITIONS && a.owned.len() == PARTITIONS).await;
}

async fn an_assignment_that_is_garbage_is_fatal(rig: Rig) {
    let mut stranger = Stranger::new(&rig).await;
    stranger.join().await;
    stranger.sync().await;
    let a = rig.member("a").await;
    stranger.await_rebalance().await;
    stranger.join().await;
    stranger.sync().await;
    expect_fatal(a, ErrorKind::Protocol, "sent a malformed assignment").await;
}
