//! Runs several writes in one transaction, so that a permanent fault of one write fails no other.

use crate::traits::Result;

/// Returns the result of each job. `commit` runs the jobs that it is given in one transaction, and
/// returns their values in order.
///
/// A permanent fault rolls back the whole group, and does not say which job caused it. Each job then
/// runs again in a transaction of its own. Unlike a savepoint for each job, this costs nothing while
/// no job fails.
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
