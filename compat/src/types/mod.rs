//! Error codes, and the other enums that rust-rdkafka takes from librdkafka.

pub(crate) mod codes;

pub use codes::RDKafkaErrorCode;

pub use crate::bindings::{
    rd_kafka_ConfigSource_t as RDKafkaConfigSource, rd_kafka_ResourceType_t as RDKafkaResourceType,
    rd_kafka_admin_op_t as RDKafkaAdminOp, rd_kafka_conf_res_t as RDKafkaConfRes,
    rd_kafka_resp_err_t as RDKafkaRespErr, rd_kafka_type_t as RDKafkaType,
};

macro_rules! api_keys {
    ($($name:ident = $key:literal,)*) => {
        /// A kind of Kafka request, by its key in the protocol.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(i16)]
        #[non_exhaustive]
        pub enum RDKafkaApiKey {
            $(#[doc = concat!("Key ", $key, ".")] $name = $key,)*
        }

        impl RDKafkaApiKey {
            pub(crate) fn name(key: i16) -> String {
                match key {
                    $($key => stringify!($name).to_owned(),)*
                    _ => format!("Unknown-{key}?"),
                }
            }
        }
    };
}

api_keys! {
    Produce = 0,
    Fetch = 1,
    ListOffsets = 2,
    Metadata = 3,
    LeaderAndIsr = 4,
    StopReplica = 5,
    UpdateMetadata = 6,
    ControlledShutdown = 7,
    OffsetCommit = 8,
    OffsetFetch = 9,
    FindCoordinator = 10,
    JoinGroup = 11,
    Heartbeat = 12,
    LeaveGroup = 13,
    SyncGroup = 14,
    DescribeGroups = 15,
    ListGroups = 16,
    SaslHandshake = 17,
    ApiVersion = 18,
    CreateTopics = 19,
    DeleteTopics = 20,
    DeleteRecords = 21,
    InitProducerId = 22,
    OffsetForLeaderEpoch = 23,
    AddPartitionsToTxn = 24,
    AddOffsetsToTxn = 25,
    EndTxn = 26,
    WriteTxnMarkers = 27,
    TxnOffsetCommit = 28,
    DescribeAcls = 29,
    CreateAcls = 30,
    DeleteAcls = 31,
    DescribeConfigs = 32,
    AlterConfigs = 33,
    AlterReplicaLogDirs = 34,
    DescribeLogDirs = 35,
    SaslAuthenticate = 36,
    CreatePartitions = 37,
    CreateDelegationToken = 38,
    RenewDelegationToken = 39,
    ExpireDelegationToken = 40,
    DescribeDelegationToken = 41,
    DeleteGroups = 42,
    ElectLeaders = 43,
    IncrementalAlterConfigs = 44,
    AlterPartitionReassignments = 45,
    ListPartitionReassignments = 46,
    OffsetDelete = 47,
    DescribeClientQuotas = 48,
    AlterClientQuotas = 49,
    DescribeUserScramCredentials = 50,
    AlterUserScramCredentials = 51,
    Vote = 52,
    BeginQuorumEpoch = 53,
    EndQuorumEpoch = 54,
    DescribeQuorum = 55,
    AlterIsr = 56,
    UpdateFeatures = 57,
    Envelope = 58,
}

impl From<RDKafkaApiKey> for i16 {
    fn from(key: RDKafkaApiKey) -> Self {
        key as i16
    }
}
