//! Implements [`Schedules`].

use std::sync::Arc;

use async_trait::async_trait;
use loom_journal::Millis;

use super::backend::SqlStore;
use crate::{
    sql::{locks::Lock, schedules},
    traits::{Result, ScheduleFilter, ScheduleRow, Schedules},
};

fn lock(name: &str) -> Lock {
    Lock::Named("schedule", name.into())
}

#[async_trait]
impl Schedules for SqlStore {
    async fn schedule(&self, name: &str) -> Result<Option<ScheduleRow>> {
        let name = name.to_owned();
        self.read_small(move |db| schedules::find(db, &name)).await
    }

    async fn list_schedules(&self, filter: &ScheduleFilter) -> Result<Vec<ScheduleRow>> {
        let filter = filter.clone();
        self.read(move |db| schedules::list(db, &filter)).await
    }

    async fn due_schedules(&self, now: Millis, limit: usize) -> Result<Vec<ScheduleRow>> {
        self.read(move |db| schedules::due(db, now, limit)).await
    }

    async fn swap_schedule(&self, old: Option<&str>, new: Arc<ScheduleRow>) -> Result<bool> {
        let mut locks = vec![lock(&new.name)];
        locks.extend(new.wrapped_key.as_ref().map(|wrapped| Lock::subject(&wrapped.subject)));
        let old = old.map(String::from);
        self.write(|| locks, move |db| schedules::swap(db, old.as_deref(), &new)).await
    }

    async fn delete_schedule(&self, name: &str) -> Result<()> {
        let locks = || vec![lock(name)];
        let name = name.to_owned();
        self.write(locks, move |db| schedules::delete(db, &name)).await
    }
}
