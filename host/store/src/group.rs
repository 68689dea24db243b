//! Keeping one write's permanent fault from the writes that share its transaction.

use crate::Result;

/// The result of each job. `commit` runs some jobs in one transaction, and returns their values in order.
///
/// A permanent fault rolls the whole group back and does not say whose it is. So each job is then
/// run in a transaction of its own. That costs nothing while all is well, as a savepoint for each job would.
pub(crate) fn write_group<J, V>(
    jobs: &[J],
    mut commit: impl FnMut(&[J]) -> Result<Vec<V>>,
) -> Vec<Result<V>> {
    match commit(jobs) {
        Ok(values) => values.into_iter().map(Ok).collect(),
        Err(fault) if fault.is_permanent() && jobs.len() > 1 => {
            jobs.chunks(1).map(|job| Ok(commit(job)?.remove(0))).collect()
        }
        Err(fault) => jobs.iter().map(|_| Err(fault.clone())).collect(),
    }
}
