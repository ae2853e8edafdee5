//! What `stook-cluster` builds on. It changes with that crate, and is not for other programs.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::physical_plan::ExecutionPlan;
pub use stook_core::Ranking;
pub use stook_scan::Format;
use stook_scan::Surroundings;

use crate::functions::Scalar;
pub use crate::operator::SharedStep;
use crate::operator::{Engine, StepExec};
use crate::scan::ScanExec;
pub use crate::scan::SharedScan;
pub use crate::session::{STACK_BYTES, Threads};
use crate::{Options, Session};

/// The limits that operators run within. One in a session's configuration says that plans are for a cluster.
#[derive(Debug)]
pub struct Host {
    engine: Engine,
    surroundings: Arc<Surroundings>,
}

impl Host {
    /// Those of a session.
    pub fn of(session: &Session) -> Arc<Self> {
        Arc::new(Self {
            engine: session.engine.clone(),
            surroundings: Arc::clone(&session.files.surroundings),
        })
    }
}

/// One of our operators, without its input.
#[derive(Clone, Debug)]
pub enum Operator {
    /// Its input is a table of shares.
    Scan(SharedScan),
    /// A step of an aggregation.
    Step(SharedStep),
}

impl Operator {
    /// What `plan` does, if it is ours.
    pub fn of(plan: &dyn ExecutionPlan) -> Option<Self> {
        let scan = plan.downcast_ref::<ScanExec>().and_then(ScanExec::shared).cloned().map(Self::Scan);
        scan.or_else(|| plan.downcast_ref::<StepExec>().map(|step| Self::Step(step.shared())))
    }

    /// The inverse of [`Self::of`].
    pub fn over(self, input: Arc<dyn ExecutionPlan>, host: &Host) -> Result<Arc<dyn ExecutionPlan>> {
        match self {
            Self::Scan(scan) => scan.over(input, &host.surroundings),
            Self::Step(step) => step.over(input, &host.engine),
        }
    }
}

/// A session whose plans are made of [`Operator`]s and DataFusion's own. `planner` decides where they run.
pub fn session(options: Options, planner: Arc<dyn QueryPlanner + Send + Sync>) -> crate::Result<Session> {
    let session = Session::start(options, true)?;
    let mut state =
        SessionStateBuilder::new_from_existing(state(&session)).with_query_planner(planner).build();
    state.config_mut().set_extension(Host::of(&session));
    *session.context.state_ref().write() = state;
    // Building a state gives names back to the functions of DataFusion's that have them as aliases.
    crate::functions::register(&session.context);
    Ok(session)
}

/// A session's functions, settings and memory pool.
pub fn state(session: &Session) -> SessionState {
    session.context.state()
}

/// `state` with the functions that our SQL rules put in plans, which SQL cannot call.
pub fn for_decoding(mut state: SessionState) -> SessionState {
    Scalar::all().for_each(|function| drop(state.register_udf(Arc::new(function))));
    state
}
