//! What a script's top level sees while its snapshot is made, and what the host notes about it.

use std::{
    collections::BTreeMap,
    time::{SystemTime, UNIX_EPOCH},
};

use loom_engine::guest::Role;
use wasmtime::{Result, ensure};

/// The host notes up to this many variables that are not set, with names up to this long.
const MAX_NAMES: usize = 1024;
const MAX_NAME_BYTES: usize = 256;

/// What a top level can see of a tool's grants.
#[derive(Clone, Default)]
pub(crate) struct Environment {
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) has_folders: bool,
}

/// The part of an environment that a top level has read.
#[derive(Clone, Default)]
pub(crate) struct EnvironmentRead {
    /// A variable that was not set is `None`.
    values: BTreeMap<String, Option<String>>,
    /// The names of all the variables, if the top level listed them.
    names: Option<Vec<String>>,
    /// True if the top level looked for a file, and found that it has no folders.
    found_no_folders: bool,
}

impl EnvironmentRead {
    /// True if the top level would have read the same from `environment`.
    pub(crate) fn is_the_same_in(&self, Environment { variables, has_folders }: &Environment) -> bool {
        let has_same_names = self.names.as_ref().is_none_or(|names| names.iter().eq(variables.keys()));
        let has_same_values = self.values.iter().all(|(name, value)| value.as_ref() == variables.get(name));
        has_same_names && has_same_values && !(self.found_no_folders && *has_folders)
    }
}

pub(crate) struct TopLevel {
    environment: Environment,
    environment_read: EnvironmentRead,
    step: Option<u32>,
    /// False during a step that must not read the clock or random numbers.
    may_read: bool,
    /// The clock stands still at this many milliseconds since 1970.
    now: u64,
    random: blake3::OutputReader,
}

impl TopLevel {
    pub(crate) fn new(role: Role, environment: Environment) -> Self {
        let mut seed = blake3::Hasher::new_derive_key("loom 1 top level random");
        let mut now = 0;
        // A flow's snapshot is made again by each process that replays the flow, so it gets fixed values.
        if role == Role::Tool {
            seed.update(&rand::random::<[u8; 32]>());
            now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        }
        let environment_read = EnvironmentRead::default();
        Self { environment, environment_read, step: None, may_read: true, now, random: seed.finalize_xof() }
    }

    /// Prepares for a new instance, which must draw the same random numbers as the first would have.
    pub(crate) fn restart(&mut self) {
        self.step = None;
        self.may_read = true;
        self.random.set_position(0);
    }

    pub(crate) fn begin_step(&mut self, number: u32, may_read: bool) {
        self.step = Some(number);
        self.may_read = may_read;
    }

    /// Returns the step that began last.
    pub(crate) fn step(&self) -> Option<u32> {
        self.step
    }

    pub(crate) fn now(&self) -> Result<u64> {
        ensure!(self.may_read, "it reads the clock");
        Ok(self.now)
    }

    pub(crate) fn random(&mut self, bytes: &mut [u8]) -> Result<()> {
        ensure!(self.may_read, "it reads a random number");
        self.random.fill(bytes);
        Ok(())
    }

    /// A file may change between calls, so a snapshot holds nothing that was read from one.
    pub(crate) fn look_for_folders(&mut self) -> Result<()> {
        ensure!(!self.environment.has_folders, "it uses a file");
        self.environment_read.found_no_folders = true;
        Ok(())
    }

    pub(crate) fn has_variables(&self) -> bool {
        !self.environment.variables.is_empty()
    }

    pub(crate) fn variable(&mut self, name: String) -> Option<String> {
        let value = self.environment.variables.get(&name).cloned();
        // The notes are in the host's memory, which no limit counts. Past a point, they give way to a stricter rule.
        if value.is_none() && (name.len() > MAX_NAME_BYTES || self.environment_read.values.len() > MAX_NAMES)
        {
            self.variable_names();
        } else {
            self.environment_read.values.insert(name, value.clone());
        }
        value
    }

    pub(crate) fn variable_names(&mut self) -> Vec<String> {
        self.environment_read.names.insert(self.environment.variables.keys().cloned().collect()).clone()
    }

    pub(crate) fn environment_read(&self) -> EnvironmentRead {
        self.environment_read.clone()
    }
}
