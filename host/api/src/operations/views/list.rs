//! Listing the views that a caller can draw.

use super::{shown::Shown, snapshot::may_see};
use crate::{
    access::{Action, Caller},
    context::Context,
    error::Result,
    operations::operation::{Operation, Route, requests},
    views::responses,
};

requests! {
    /// Lists the deployed views that the token can draw.
    ListViews {
        ;
        /// Lists only the views that show this execution. For a scoped token, the default is its own.
        execution: String
    }
}

responses! {
    /// The views, in the order of their names.
    ViewList {
        /// The views.
        views: Vec<ViewSummary>;
        /// The flow of the execution that was asked about.
        flow: String
    }

    /// One deployed view.
    ViewSummary {
        /// The view's name.
        name: String,
        /// The flows whose executions it shows.
        flows: Vec<String>,
        /// True if it shows a query of a projection, and no single execution.
        across_executions: bool
    }
}

impl Operation for ListViews {
    type Output = ViewList;
    const ROUTE: Route = Route::get("/v1/views", Action::Watch).scoped();

    async fn run(self, context: &Context, caller: &Caller) -> Result<ViewList> {
        let id = self.execution.or_else(|| caller.scoped_chain().map(ToString::to_string));
        let flow = match id {
            Some(id) => Some(Shown::find(context, caller, &id).await?.flow().to_string()),
            None => None,
        };
        let mut views = Vec::new();
        for (name, spec) in &context.engine.refresh_catalog().await?.views {
            let is_granted = |listed: &&String| {
                flow.as_ref() == Some(listed) || (!caller.is_scoped() && caller.has_flow(listed))
            };
            let flows: Vec<_> = spec.flows.iter().filter(is_granted).cloned().collect();
            let across_executions = spec.is_across_executions();
            let is_listed = match &flow {
                Some(flow) => spec.shows(flow),
                None if across_executions => caller.may(Action::Read),
                None => !flows.is_empty(),
            };
            if is_listed && may_see(caller, spec) {
                views.push(ViewSummary { name: name.clone(), flows, across_executions });
            }
        }
        Ok(ViewList { views, flow })
    }
}
