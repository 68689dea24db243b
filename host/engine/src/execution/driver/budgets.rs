//! Reading what an execution's budgets have spent. [`Driver::record_metered`] charges them.

use super::{Driver, DriverError};
use crate::catalog::Balance;

impl Driver {
    /// Returns every budget that applies to the execution, with what that budget has spent.
    pub(super) async fn balance(&mut self) -> Result<Balance, DriverError> {
        let accounts = self.catalog.accounts(self.state(), self.log.now());
        if accounts.is_empty() {
            return Ok(Balance(Vec::new()));
        }
        // The execution's own charges must count too, both here and for the executions that share these budgets.
        self.flush().await?;
        let storage = &self.context.storage;
        let spent = storage.retry_store(|| storage.store().spent(accounts.keys().cloned().collect())).await;
        let spent = spent.map_err(DriverError::ReadFailed)?;
        Ok(Balance(accounts.into_values().zip(spent).collect()))
    }
}
