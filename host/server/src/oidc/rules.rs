//! Turning a JWT's claims into a grant.

use loom_api::{Action, Grant};
use loom_manifest::Limits;
use serde::Deserialize;
use serde_json::{Map, Value};

pub(super) type Claims = Map<String, Value>;

/// Gives actions to whoever has a certain value in a certain claim.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Rule {
    claim: String,
    value: String,
    allow: Vec<Action>,
    #[serde(default)]
    flows: Vec<String>,
    #[serde(default)]
    queues: Vec<String>,
    tenant: Option<String>,
    /// The claim that names the caller's tenant.
    tenant_claim: Option<String>,
}

impl Rule {
    pub(super) fn check(&self) -> Result<(), String> {
        if self.claim.is_empty() || self.value.is_empty() {
            return Err("`claim` and `value` cannot be empty".into());
        }
        if self.tenant.is_some() && self.tenant_claim.is_some() {
            return Err("give `tenant` or `tenant-claim`, and not both".into());
        }
        if let Some(tenant) = &self.tenant {
            check_tenant_name(tenant)?;
        }
        self.grant_for(self.tenant.clone().or(self.tenant_claim.clone())).check()
    }

    fn grant_for(&self, tenant: Option<String>) -> Grant {
        Grant { actions: self.allow.clone(), flows: self.flows.clone(), queues: self.queues.clone(), tenant }
    }

    /// Returns what the rule gives the holder of `claims`, if it applies to them.
    fn apply(&self, claims: &Claims) -> Option<Grant> {
        if !self.matches(claims) {
            return None;
        }
        let Some(name) = &self.tenant_claim else { return Some(self.grant_for(self.tenant.clone())) };
        // A grant with no tenant reaches every tenant, so a missing or invalid claim must give no grant at all.
        let tenant = match find_claim(claims, name)? {
            Value::String(text) => text.clone(),
            Value::Number(number) if number.is_u64() => number.to_string(),
            _ => return None,
        };
        check_tenant_name(&tenant).ok()?;
        Some(self.grant_for(Some(tenant)))
    }

    fn matches(&self, claims: &Claims) -> bool {
        // Many providers let a user enter any address.
        if self.claim == "email" && claims.get("email_verified") != Some(&Value::Bool(true)) {
            return false;
        }
        match find_claim(claims, &self.claim) {
            // OAuth writes scopes as one string, with spaces between them.
            Some(Value::String(scopes)) if ["scope", "scp"].contains(&&*self.claim) => {
                scopes.split(' ').any(|scope| scope == self.value)
            }
            Some(Value::String(text)) => *text == self.value,
            Some(Value::Array(items)) => items.iter().any(|item| item.as_str() == Some(&self.value)),
            Some(Value::Bool(flag)) => flag.to_string() == self.value,
            _ => false,
        }
    }
}

fn check_tenant_name(name: &str) -> Result<(), String> {
    Limits::default().check_id("a tenant's name", name)
}

/// Finds the claim called `name`, or else follows `name` as a path such as `realm_access.roles`.
fn find_claim<'a>(claims: &'a Claims, name: &str) -> Option<&'a Value> {
    if let Some(value) = claims.get(name) {
        return Some(value);
    }
    let mut keys = name.split('.');
    let first = claims.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get(key))
}

/// Returns the grant of the holder of `claims`, or `None` if no rule applies to them.
///
/// The first rule that applies decides the flows and the tenant. A later rule adds its actions only if it has the
/// same flows and tenant. Otherwise an action that was meant for one flow would reach the flows of another rule.
pub(super) fn grant_of(rules: &[Rule], claims: &Claims) -> Option<Grant> {
    let mut grants = rules.iter().filter_map(|rule| rule.apply(claims));
    let mut combined = grants.next()?;
    for grant in grants {
        if grant.tenant == combined.tenant && grant.flows == combined.flows {
            add_missing(&mut combined.actions, grant.actions);
            add_missing(&mut combined.queues, grant.queues);
        }
    }
    Some(combined)
}

fn add_missing<T: PartialEq>(list: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
