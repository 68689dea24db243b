//! Decides what the instances of a component start from, for each purpose.

use std::sync::Arc;

use loom_egress::GrantedCall;
use loom_engine::guest::{Allowance, Role};
use tokio::sync::OnceCell;
use wasmtime::{
    Module, Result,
    component::{Component, InstancePre, Linker},
};

use super::{snapshots::Snapshots, template::InstanceTemplate};
use crate::{
    errors::one_line,
    imports::{Linkers, with_memory},
    instance::{Environment, InstanceState, StopReason, Ticker},
    memory::SCRIPT_INTERFACE,
};

/// The templates of one role.
#[derive(Clone)]
pub(super) struct Templates {
    /// Makes the instances that run flows or tools.
    pub(super) call: InstanceTemplate,
    /// The template for `describe`. That call has no log to take a clock from, so it is linked as a tool is.
    pub(super) describe: InstanceTemplate,
}

struct Ready {
    flow: Templates,
    tool: Templates,
    /// A script's tools may need further snapshots.
    snapshots: Option<Arc<Snapshots>>,
}

pub(super) struct Starts {
    /// Makes instances of the component as it is, with a flow's imports.
    pub(super) as_flow: InstanceTemplate,
    /// Makes instances of the component as it is, with a tool's imports.
    pub(super) as_tool: InstanceTemplate,
    /// Only a script has these, because its snapshots are linked later.
    linkers: Option<Linkers>,
    ready: OnceCell<Ready>,
}

impl Starts {
    /// `memory` is the module that an interpreter imports its memory from. An error finishes the sentence "the file …".
    pub(super) fn new(
        component: &Component,
        memory: Option<&Module>,
        linkers: &Linkers,
        ticker: &Ticker,
    ) -> Result<Self, String> {
        let link = |linker: &Linker<InstanceState>| -> Result<InstancePre<InstanceState>> {
            match memory {
                Some(memory) => with_memory(linker, memory)?.instantiate_pre(component),
                None => linker.instantiate_pre(component),
            }
        };
        let template = |linker| match link(linker) {
            Ok(pre) => Ok(InstanceTemplate::new(pre, ticker.clone())),
            Err(error) => Err(format!(
                "needs an import that Loom does not provide ({}); use only loom.wit and WASI 0.2",
                one_line(&error)
            )),
        };
        let is_script = component.get_export_index(None, SCRIPT_INTERFACE).is_some();
        Ok(Self {
            as_tool: template(&linkers.tool)?,
            as_flow: template(&linkers.flow)?,
            linkers: is_script.then(|| linkers.clone()),
            ready: OnceCell::new(),
        })
    }

    /// Returns the templates of `role`. The first call runs a script's top level, which may use `allowance`.
    pub(super) async fn templates(&self, role: Role, allowance: Allowance) -> Result<&Templates, StopReason> {
        let ready = self.ready.get_or_try_init(|| Box::pin(self.prepare(allowance))).await?;
        Ok(match role {
            Role::Flow => &ready.flow,
            Role::Tool => &ready.tool,
        })
    }

    /// Returns the template for one attempt, if its environment needs another snapshot than that of `templates`.
    pub(super) async fn for_attempt(
        &self,
        attempt: &GrantedCall,
    ) -> Result<Option<InstanceTemplate>, StopReason> {
        let Some(snapshots) = self.ready.get().and_then(|ready| ready.snapshots.as_ref()) else {
            return Ok(None);
        };
        let environment = Environment {
            variables: attempt.secrets().environment().map(|(name, value)| (name.into(), value)).collect(),
            has_folders: !attempt.call.spec.access.dirs.is_empty(),
        };
        if environment.variables.is_empty() && !environment.has_folders {
            return Ok(None);
        }
        let snapshot = match snapshots.find_for_tool(&environment) {
            Some(snapshot) => snapshot,
            None => {
                // It is a task of its own, so that a cancelled attempt does not waste the work.
                let making = tokio::spawn(snapshots.clone().for_tool(environment));
                attempt.call.wait_for_host(making).await.expect("a panic aborts the process")?
            }
        };
        Ok(Some(snapshot.template.clone()))
    }

    async fn prepare(&self, allowance: Allowance) -> Result<Ready, StopReason> {
        let Some(linkers) = &self.linkers else {
            let describe = self.as_tool.with_base_image(allowance).await?;
            let flow = describe.for_role(Role::Flow, self.as_flow.pre.clone()).await;
            let tool = describe.for_role(Role::Tool, self.as_tool.pre.clone()).await;
            return Ok(Ready {
                flow: Templates { call: flow, describe: describe.clone() },
                tool: Templates { call: tool, describe },
                snapshots: None,
            });
        };
        // A flow's imports take the clock and random numbers from the instance's purpose, so both roles use them.
        let snapshots = Arc::new(Snapshots::new(self.as_flow.clone(), linkers.clone(), allowance));
        let making_flow = tokio::spawn(snapshots.clone().for_flows());
        let making_tool = tokio::spawn(snapshots.clone().for_tool(Environment::default()));
        let flow = making_flow.await.expect("a panic aborts the process")?;
        let tool = making_tool.await.expect("a panic aborts the process")?;
        let describe_flows = self.as_tool.with_memory(&linkers.tool, &flow.memory);
        let describe_flows = describe_flows.map_err(|error| StopReason::NotStarted(one_line(&error)))?;
        Ok(Ready {
            flow: Templates { call: flow.template.clone(), describe: describe_flows },
            tool: Templates { call: tool.template.clone(), describe: tool.template.clone() },
            snapshots: Some(snapshots),
        })
    }
}
