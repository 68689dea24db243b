//! Helping a user who has misspelt a name.

/// A known name is offered as a correction if its Jaro-Winkler similarity is above this.
const MIN_SIMILARITY: f64 = 0.8;
/// The most names that a hint lists.
const MAX_LISTED: usize = 12;

/// A hint to end an error about the unknown `name`.
///
/// The hint offers the most similar of the `known` names. If none is similar, it lists the first few of them.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let mut known: Vec<_> = known.into_iter().map(|other| other.as_ref().to_owned()).collect();
    let similarity = |other: &String| strsim::jaro_winkler(name, other);
    match known.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        None => "there are none".into(),
        Some(closest) if similarity(closest) > MIN_SIMILARITY => format!("did you mean `{closest}`?"),
        Some(_) => {
            let more = if known.len() > MAX_LISTED { ", …" } else { "" };
            known.truncate(MAX_LISTED);
            format!("choose from `{}`{more}", known.join("`, `"))
        }
    }
}
