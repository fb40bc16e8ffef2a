//! One request on its way through a link: which fault it gets, what the broker is sent, and what comes back.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::ApiVersionsResponse;
use kafka_protocol::messages::api_versions_response::ApiVersion;

use super::codec::{self, ReplyBody, RequestFrame, UNSUPPORTED_VERSION};
use super::exchange::Answer;
use super::fault::{Damage, Edit, Fault, Loss, Wait};
use super::inspect::{self, FetchSession};
use super::network::{Network, lock};
use super::route::Route;
use super::rule::{Hit, RuleState};
use super::{Api, Exchange, Outcome, Request, edits, errors};
use crate::Address;

pub(super) struct Call {
    pub(super) request: Arc<Request>,
    pub(super) hit: Option<Hit>,
    pub(super) action: Action,
    /// The request as the client wrote it, kept only if it is to be duplicated.
    original: Option<Bytes>,
    /// The rules that are told how it ended.
    rules: Vec<Arc<RuleState>>,
    is_duplicate: bool,
}

pub(super) enum Action {
    Forward(Bytes),
    Forwarded,
    /// The broker is not asked, and the reply is made up from this one.
    Answer(Box<ReplyBody>),
    Lose(Loss),
    Unsupported,
}

/// What the client gets in reply, and whether its connection is cut after that.
pub(super) struct Reply {
    pub(super) bytes: Bytes,
    pub(super) loss: Option<Loss>,
    pub(super) outcome: Outcome,
    pub(super) answer: Option<Answer>,
}

impl Reply {
    pub(super) fn cut(outcome: Outcome) -> Self {
        Self { bytes: Bytes::new(), loss: Some(Loss::Cut), outcome, answer: None }
    }
}

impl Call {
    /// `None` if the frame is no Kafka request. A `doomed` request is lost anyway, and uses up no fault.
    pub(super) fn new(
        frame: Bytes,
        route: &Route,
        connection: u64,
        session: &mut FetchSession,
        doomed: bool,
    ) -> Option<Self> {
        let network = &route.network;
        let RequestFrame { kind, correlation_id, client_id, header, body } = RequestFrame::parse(&frame)?;
        let contents = body.as_ref().map(|body| inspect::contents(body, &lock(&network.names), session));
        let request = Arc::new(Request {
            time: network.started.elapsed(),
            connection,
            broker: route.broker.clone(),
            kind,
            correlation_id,
            client_id,
            contents: contents.unwrap_or_default(),
        });
        let (hit, rules) = consult_rules(network, &request, doomed);
        let fault = hit.as_ref().map(|hit| &*hit.fault);
        let original = fault.and_then(|fault| fault.duplicate).map(|_| frame.clone());
        let action = if doomed {
            Action::Lose(Loss::Silent)
        } else if let Some(loss) = fault.and_then(|fault| fault.request_loss) {
            Action::Lose(loss)
        } else if let Some(refusal) = refuse_version(network, &request) {
            Action::Answer(Box::new(refusal))
        } else if let Some(fault) = fault.filter(|fault| fault.error.is_some_and(|error| !error.applied)) {
            let action = body.and_then(|mut body| {
                if errors::withhold(&mut body, &fault.scope, &lock(&network.names)) {
                    body.encode(&header, kind.version).map(Action::Forward)
                } else {
                    ReplyBody::empty(kind.key).map(Box::new).map(Action::Answer)
                }
            });
            action.unwrap_or(Action::Unsupported)
        } else {
            Action::Forward(frame)
        };
        Some(Self { request, hit, action, original, rules, is_duplicate: false })
    }

    pub(super) fn fault(&self) -> Option<&Fault> {
        self.hit.as_ref().map(|hit| &*hit.fault)
    }

    pub(super) fn request_wait(&self) -> Option<Wait> {
        self.fault()?.request_wait
    }

    /// The copy that the fault asks for, which takes over reporting to the fault's rule.
    pub(super) fn take_duplicate(&mut self) -> Option<Self> {
        let frame = self.original.take()?;
        let mut hit = self.hit.clone()?;
        hit.fault = Arc::new(Fault { request_wait: hit.fault.duplicate, ..Fault::default() });
        self.rules.retain(|rule| !Arc::ptr_eq(rule, &hit.rule));
        Some(Self {
            request: self.request.clone(),
            rules: vec![hit.rule.clone()],
            hit: Some(hit),
            action: Action::Forward(frame),
            original: None,
            is_duplicate: true,
        })
    }

    /// Turns the broker's frame into the client's. `None` if it does not answer this request.
    pub(super) fn pass_reply(&self, frame: Bytes, route: &Route) -> Option<Reply> {
        let (correlation_id, body) = self.request.kind.split_reply(&frame)?;
        (correlation_id == self.request.correlation_id).then(|| {
            let body = ReplyBody::decode(self.request.kind, body);
            if let Some(body) = &body {
                lock(&route.network.names).learn(body);
            }
            self.reply(body, Some(frame), route)
        })
    }

    /// Applies the fault to a reply. `frame` is its encoding, if it came from the broker.
    pub(super) fn reply(&self, mut body: Option<ReplyBody>, frame: Option<Bytes>, route: &Route) -> Reply {
        let harmless = Fault::default();
        let fault = self.fault().unwrap_or(&harmless);
        let header = || self.request.kind.reply_header(self.request.correlation_id);
        let frame = match &mut body {
            Some(body) => self.edit(body, fault, route).and_then(|changed| match frame {
                Some(frame) if !changed => Some(frame),
                _ => body.encode(&header(), self.request.kind),
            }),
            None => {
                // An unread reply could show the client a way round the proxy.
                let leaks = route.front.is_some()
                    && matches!(
                        self.request.api(),
                        Some(Api::Metadata | Api::FindCoordinator | Api::DescribeCluster)
                    );
                frame.filter(|_| fault.error.is_none() && fault.edits.is_empty() && !leaks)
            }
        };
        let sent = frame.and_then(|frame| match (fault.reply_loss, &fault.damage) {
            (Some(loss), _) => Some((Bytes::new(), Some(loss))),
            (None, None) => Some((frame, None)),
            (None, Some(Damage::Raw(bytes))) => Some((bytes.clone(), None)),
            (None, Some(Damage::Body(bytes))) => Some((codec::join(&header(), bytes)?, None)),
            (None, Some(Damage::CutAfter(bytes))) => {
                Some((frame.slice(..frame.len().saturating_sub(1).min(*bytes)), Some(Loss::Cut)))
            }
        });
        let Some((bytes, loss)) = sent else { return Reply::cut(Outcome::Unsupported) };
        let intact = loss.is_none() && fault.damage.is_none();
        let answer = body.map(|body| Answer {
            error_codes: inspect::error_codes(&body),
            producer: inspect::granted_producer(&body),
        });
        Reply { bytes, loss, outcome: if intact { Outcome::Answered } else { Outcome::ReplyLost }, answer }
    }

    /// Returns whether the reply may have changed, or `None` if it cannot be changed as it must.
    fn edit(&self, body: &mut ReplyBody, fault: &Fault, route: &Route) -> Option<bool> {
        let mut changed = fault.error.is_some() || !fault.edits.is_empty();
        if let Some(error) = fault.error {
            errors::report(body, error, &fault.scope, &self.request)?;
        }
        for edit in &fault.edits {
            edits::apply(body, edit, &fault.scope, &lock(&route.network.names))?;
        }
        if let ReplyBody::ApiVersions(reply) = body {
            let state = lock(&route.network.state);
            reply.api_keys.retain_mut(|api| {
                api.max_version = api.max_version.min(state.version_cap(api.api_key).unwrap_or(i16::MAX));
                api.min_version =
                    api.min_version.max(state.version_floors.get(&api.api_key).copied().unwrap_or(0));
                api.min_version <= api.max_version
            });
            changed = true;
        }
        if route.front.is_some() || !fault.edits.is_empty() {
            changed |= edits::map_addresses(body, |address| shown_address(address, fault, route))?;
        }
        Some(changed)
    }

    pub(super) fn settle(self, network: &Network, outcome: Outcome, answer: Option<Answer>) {
        let Self { request, hit, rules, is_duplicate, .. } = self;
        let (fault, settled_at) = (hit.map(|hit| hit.fault), network.started.elapsed());
        network.record(Exchange { request, fault, is_duplicate, settled_at, outcome, answer }, &rules);
    }
}

/// The first rule with a fault to catch the request, and every rule that caught it.
fn consult_rules(
    network: &Network,
    request: &Arc<Request>,
    doomed: bool,
) -> (Option<Hit>, Vec<Arc<RuleState>>) {
    let mut chosen = None;
    let mut rules = lock(&network.state).rules.clone();
    rules.retain(|rule| {
        if rule.only_watches() {
            return rule.offer(request).is_some();
        }
        if doomed || chosen.is_some() {
            return false;
        }
        chosen = rule.offer(request);
        chosen.is_some()
    });
    if !rules.is_empty() {
        network.notify();
    }
    (chosen, rules)
}

/// Answers an ApiVersions request that is above the cap, as a broker of that age would.
fn refuse_version(network: &Network, request: &Request) -> Option<ReplyBody> {
    let key = i16::from(request.api().filter(|api| *api == Api::ApiVersions)?);
    let cap = lock(&network.state).version_cap(key).filter(|cap| request.version() > *cap)?;
    let supported = vec![ApiVersion::default().with_api_key(key).with_max_version(cap)];
    let refusal =
        ApiVersionsResponse::default().with_error_code(UNSUPPORTED_VERSION).with_api_keys(supported);
    Some(ReplyBody::ApiVersions(refusal))
}

fn shown_address(address: Address, fault: &Fault, route: &Route) -> Option<Address> {
    let advertised = fault.edits.iter().rev().find_map(|edit| match edit {
        Edit::Advertise(broker, instead) if *broker == address => Some(instead.clone()),
        _ => None,
    });
    match &route.front {
        Some(front) => advertised.or_else(|| front(&address)),
        None => advertised.or(Some(address)),
    }
}
