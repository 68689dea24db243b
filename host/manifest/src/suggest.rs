//! Helping a user who has misspelt a name.

/// The end of a sentence about an unknown `name`: the closest of `known`, or some of them.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let mut known: Vec<_> = known.into_iter().map(|it| it.as_ref().to_owned()).collect();
    let likeness = |other: &String| strsim::jaro_winkler(name, other);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "there are none".into(),
        Some(closest) if likeness(closest) > 0.8 => format!("did you mean `{closest}`?"),
        Some(_) => {
            let more = if known.len() > 12 { ", …" } else { "" };
            known.truncate(12);
            format!("choose from `{}`{more}", known.join("`, `"))
        }
    }
}
