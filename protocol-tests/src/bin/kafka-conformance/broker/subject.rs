//! The cluster under test: how to reach it, and what it offers.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};
use kafka_protocol::protocol::{HeaderVersion, Request};
use kafka_txn::internals::decode_guarded;
use kafka_txn::{Client, ClientBuilder, ErrorCode};
use protocol_tests::raw::{self, Protocol, code, requests};

use super::names::Names;
use crate::Trouble;
use crate::check::{Checked, Finding};

/// Keeps a cluster that has died from costing each check its whole deadline.
const CONNECT_WITHIN: Duration = Duration::from_secs(10);

/// What the checks of a run share.
pub(super) struct Subject {
    builder: Box<dyn Fn() -> ClientBuilder>,
    /// The clients of checks that passed. A login is costly, and these have no request stuck on a connection.
    spare: RefCell<Vec<Client>>,
    versions: ApiVersionsResponse,
    /// Never empty.
    pub(super) brokers: Vec<i32>,
    pub(super) names: Names,
    pub(super) strict: bool,
    /// For each check, and for the cleanup.
    pub(super) deadline: Duration,
    /// Whether any request was refused for want of a permission.
    pub(super) denied: Cell<bool>,
}

impl Subject {
    pub(super) async fn discover(
        builder: impl Fn() -> ClientBuilder + 'static,
        names: Names,
        strict: bool,
        deadline: Duration,
    ) -> Result<Self, Trouble> {
        let builder = Box::new(move || builder().bootstrap_timeout(deadline.min(CONNECT_WITHIN)));
        let client = builder().connect().await?;
        let offer = tokio::time::timeout(deadline, offer(&client)).await;
        let (brokers, versions) = offer.map_err(|_| "the cluster did not say in time what it offers")??;
        Ok(Self {
            builder,
            spare: RefCell::default(),
            versions,
            brokers,
            names,
            strict,
            deadline,
            denied: Cell::new(false),
        })
    }

    /// A client that nobody else is using.
    pub(super) async fn lend(&self) -> Checked<Client> {
        let spare = self.spare.borrow_mut().pop();
        match spare {
            Some(client) => Ok(client),
            None => self.connect().await,
        }
    }

    pub(super) fn take_back(&self, client: Client) {
        self.spare.borrow_mut().push(client);
    }

    /// A client whose connections are new.
    pub(super) async fn connect(&self) -> Checked<Client> {
        (self.builder)().connect().await.map_err(Finding::failed)
    }

    pub(super) fn transaction_level(&self) -> i16 {
        raw::transaction_level(&self.versions)
    }

    pub(super) fn offers(&self, api: ApiKey, version: i16) -> bool {
        self.versions.api_keys.iter().any(|it| it.api_key == api as i16 && it.max_version >= version)
    }

    /// Clients go by the feature's level. Kafka also serves version 2 at level 1.
    pub(super) fn speaks(&self, protocol: Protocol) -> bool {
        let like_kafka = self.strict && self.offers(ApiKey::EndTxn, 5);
        protocol == Protocol::V1 || self.transaction_level() >= 2 || like_kafka
    }

    /// The newest version up to `cap` that both sides have.
    pub(super) fn version<R: Request>(&self, cap: i16) -> Checked<i16> {
        let offer = self.versions.api_keys.iter().find(|it| it.api_key == R::KEY);
        let shared = offer
            .map(|it| it.min_version.max(R::VERSIONS.min)..=it.max_version.min(R::VERSIONS.max).min(cap));
        let newest = shared.filter(|it| !it.is_empty()).map(|it| *it.end());
        newest.ok_or_else(|| Finding::unsupported(format_args!("no suitable version of {}", api_name::<R>())))
    }
}

async fn offer(client: &Client) -> Result<(Vec<i32>, ApiVersionsResponse), Trouble> {
    let brokers: Vec<_> = client.brokers().await?.into_keys().collect();
    let first = *brokers.first().ok_or("the cluster lists no broker")?;
    let ask = async |version| exchange(client, first, &requests::api_versions(), version).await;
    // Features come only from version 3 on.
    let (versions, _) = match ask(3).await {
        Ok(reply) => reply,
        Err(_) => ask(0).await.map_err(|cause| format!("ApiVersions failed: {cause}"))?,
    };
    match versions.error_code {
        code::NONE => Ok((brokers, versions)),
        code => Err(format!("ApiVersions failed: {}", ErrorCode::new(code)).into()),
    }
}

pub(super) fn api_name<R: Request>() -> String {
    ApiKey::try_from(R::KEY).map_or_else(|()| format!("API {}", R::KEY), |api| format!("{api:?}"))
}

/// Sends a request once. Returns the reply, and the number of bytes that follow it in its frame.
pub(super) async fn exchange<R: Request>(
    client: &Client,
    broker: i32,
    request: &R,
    version: i16,
) -> Result<(R::Response, usize), String> {
    let mut body = Vec::new();
    request.encode(&mut body, version).map_err(|error| format!("cannot be encoded: {error}"))?;
    let reply = client.raw_request(broker, R::KEY, version, Bytes::from(body)).await;
    let mut reply = reply.map_err(|error| format!("no reply: {error}"))?;
    let flexible = <R as HeaderVersion>::header_version(version) >= 2;
    let decoded = decode_guarded(&mut reply, version, flexible);
    Ok((decoded.map_err(|cause| format!("an unreadable reply: {cause}"))?, reply.len()))
}
