//! Joins lists, splits text into segments and changes letter case.

use std::fmt;

use icu_casemap::CaseMapper;
use icu_list::{
    ListFormatter,
    options::{ListFormatterOptions, ListLength},
    parts,
};
use icu_segmenter::{GraphemeClusterSegmenter, SentenceSegmenter, WordSegmenter};
use rquickjs::{Ctx, Object, Result, function::Func};
use writeable::{Part, PartsWrite, Writeable};

use super::{locales, throw_range};
use crate::script::convert::Text;

pub fn register(intl: &Object<'_>) -> Result<()> {
    intl.set("listLiterals", Func::from(list_literals))?;
    intl.set("segment", Func::from(segment))?;
    intl.set("changeCase", Func::from(change_case))
}

/// Collects the text before each item of a list, and the text after the last.
struct Literals(Vec<String>);

impl fmt::Write for Literals {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.last_mut().expect("it starts with one literal").push_str(text);
        Ok(())
    }
}

impl PartsWrite for Literals {
    type SubPartsWrite = Self;

    fn with_part(&mut self, part: Part, mut write: impl FnMut(&mut Self) -> fmt::Result) -> fmt::Result {
        if part != parts::ELEMENT {
            return write(self);
        }
        self.0.push(String::new());
        Ok(())
    }
}

fn list_literals(
    ctx: Ctx<'_>,
    tag: String,
    kind: String,
    style: String,
    items: Vec<Text>,
) -> Result<Vec<String>> {
    let preferences = (&locales::parse(&ctx, &tag)?).into();
    let options = ListFormatterOptions::default().with_length(match &*style {
        "short" => ListLength::Short,
        "narrow" => ListLength::Narrow,
        _ => ListLength::Wide,
    });
    let formatter = match &*kind {
        "disjunction" => ListFormatter::try_new_or(preferences, options),
        "unit" => ListFormatter::try_new_unit(preferences, options),
        _ => ListFormatter::try_new_and(preferences, options),
    };
    let formatter = formatter.map_err(|error| throw_range(&ctx, error))?;
    let list = formatter.format(items.iter().map(|Text(item)| item.as_str()));
    let mut literals = Literals(vec![String::new()]);
    list.write_to_parts(&mut literals).expect("`Literals` never fails");
    Ok(literals.0)
}

/// Returns the boundaries of the segments, counted in UTF-16 code units.
fn segment(Text(text): Text, granularity: String) -> Vec<usize> {
    let units: Vec<u16> = text.encode_utf16().collect();
    match &*granularity {
        "word" => {
            WordSegmenter::new_for_non_complex_scripts(Default::default()).segment_utf16(&units).collect()
        }
        "sentence" => SentenceSegmenter::new(Default::default()).segment_utf16(&units).collect(),
        _ => GraphemeClusterSegmenter::new().segment_utf16(&units).collect(),
    }
}

fn change_case(ctx: Ctx<'_>, Text(text): Text, tag: String, is_upper: bool) -> Result<String> {
    let language = locales::parse(&ctx, &tag)?.id;
    let changed = if is_upper {
        CaseMapper::new().uppercase_to_string(&text, &language)
    } else {
        CaseMapper::new().lowercase_to_string(&text, &language)
    };
    Ok(changed.into_owned())
}
