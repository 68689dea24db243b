//! Dividing a node's resources so that nobody can take all of them.
//!
//! Work belongs to up to three *parties*: its tenant, its flow and its tool. A party may take more of a resource only
//! while it then holds no more than a multiple of what was free. So a flow or a tool that is alone gets three
//! quarters, and a tenant gets half. Several busy parties get less each, and together they still leave some free
//! for a newcomer.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

/// A flow or a tool may hold this many times what is free.
const FLOW_OR_TOOL_MULTIPLE: u64 = 3;
const TENANT_MULTIPLE: u64 = 1;

/// A tenant, or one tenant's use of a flow or a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Party {
    /// A hash of the names.
    id: u64,
    multiple: u64,
}

impl Party {
    fn new(names: impl Hash, multiple: u64) -> Self {
        let mut hasher = DefaultHasher::new();
        names.hash(&mut hasher);
        Self { id: hasher.finish(), multiple }
    }
}

/// The parties that one piece of work belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Parties {
    /// This is `None` if tenants do not share the node.
    pub(crate) tenant: Option<Party>,
    pub(crate) flow: Party,
    pub(crate) tool: Option<Party>,
}

impl Parties {
    pub(crate) fn of_flow(tenant: Option<&str>, flow: &str) -> Self {
        Self {
            tenant: tenant.map(|tenant| Party::new(tenant, TENANT_MULTIPLE)),
            flow: Party::new(("flow", tenant, flow), FLOW_OR_TOOL_MULTIPLE),
            tool: None,
        }
    }

    /// Adds the tool `name` of the project that has this id.
    pub(crate) fn with_tool(self, project: &str, name: &str) -> Self {
        Self { tool: Some(Party::new((self.tenant, project, name), FLOW_OR_TOOL_MULTIPLE)), ..self }
    }

    fn iter(self) -> impl Iterator<Item = Party> {
        [self.tenant, Some(self.flow), self.tool].into_iter().flatten()
    }
}

/// Who holds how much of one resource.
#[derive(Clone)]
pub(crate) struct Shares {
    size: u64,
    used: u64,
    /// A party that holds nothing has no entry. There are few, so a search is quicker than hashing.
    held: BTreeMap<Party, u64>,
}

impl Shares {
    pub(crate) fn new(size: u64) -> Self {
        Self { size, used: 0, held: BTreeMap::new() }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn used(&self) -> u64 {
        self.used
    }

    pub(crate) fn held_by(&self, party: Party) -> u64 {
        self.held.get(&party).copied().unwrap_or(0)
    }

    fn free(&self) -> u64 {
        self.size.saturating_sub(self.used)
    }

    /// True if `parties` may take `amount` more. A party that holds nothing may take any amount while anything is
    /// free. Otherwise work that is larger than a share could never run.
    pub(crate) fn allows(&self, parties: Parties, amount: u64) -> bool {
        let free = self.free();
        let allows_party = |party| match self.held_by(party) {
            0 => true,
            held => held + amount <= party.multiple * free,
        };
        amount == 0 || (free > 0 && parties.iter().all(allows_party))
    }

    /// How many single units `parties` may take, one after another.
    pub(crate) fn spare(&self, parties: Parties) -> u64 {
        let free = self.free();
        let spare_of = |party: Party| {
            (party.multiple * (free + 1)).saturating_sub(self.held_by(party)) / (party.multiple + 1)
        };
        parties.iter().map(spare_of).fold(free, u64::min)
    }

    /// Notes that work of `parties` which held `old` now holds `new`. The total may exceed the size.
    pub(crate) fn change(&mut self, parties: Parties, old: u64, new: u64) {
        if old == new {
            return;
        }
        self.used = self.used + new - old;
        for party in parties.iter() {
            let held = self.held.entry(party).or_default();
            *held = *held + new - old;
            if *held == 0 {
                self.held.remove(&party);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes single units until `shares` refuses, and returns how many it gave.
    fn fill(shares: &mut Shares, parties: Parties) -> u64 {
        let predicted = shares.spare(parties);
        let mut taken = 0;
        while shares.allows(parties, 1) {
            shares.change(parties, 0, 1);
            taken += 1;
        }
        assert_eq!(taken, predicted);
        taken
    }

    #[test]
    fn each_busy_party_leaves_room_for_the_next() {
        let mut shares = Shares::new(1000);
        assert_eq!(
            ["a", "b", "c"].map(|flow| fill(&mut shares, Parties::of_flow(None, flow))),
            [750, 188, 47]
        );
        let mut shares = Shares::new(1000);
        assert_eq!(
            ["a", "b"].map(|tenant| fill(&mut shares, Parties::of_flow(Some(tenant), "f"))),
            [500, 250]
        );
        let mut shares = Shares::new(1000);
        let tool_of = |flow| Parties::of_flow(None, flow).with_tool("p", "t");
        assert_eq!(["a", "b"].map(|flow| fill(&mut shares, tool_of(flow))), [750, 0]);
    }
}
