//! Between Rust's types and the three that the tables have.

use std::{borrow::Cow, sync::Arc};

use loom_journal::{ExecutionId, Fingerprint, FrameNo, Sequence, Status};

use crate::{Fault, Fence, MailNo, NodeId, Result};

/// A null has a type too, as PostgreSQL needs one.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Param<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    Blob(Option<&'a [u8]>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cell<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Blob(&'a [u8]),
}

/// A row of an answer.
pub(crate) trait Cells {
    fn cell(&self, at: usize) -> Result<Cell<'_>>;

    /// The name of a column, for an error.
    fn name(&self, at: usize) -> &str;
}

impl dyn Cells + '_ {
    pub(crate) fn get<T: FromCell>(&self, at: usize) -> Result<T> {
        let damaged = || Fault::permanent(format!("a row's `{}` is damaged", self.name(at)));
        T::from_cell(self.cell(at)?).ok_or_else(damaged)
    }

    /// Text that its reader parses, and so checks. Bytes that are not text read as the empty text, which
    /// is not JSON. The reader can then name the damaged row, or replace it.
    pub(crate) fn document(&self, at: usize) -> Result<Option<String>> {
        Ok(Option::from_cell(self.cell(at)?).unwrap_or(Some(String::new())))
    }
}

pub(crate) trait Bind {
    const NULL: Param<'static>;

    fn bind(&self) -> Param<'_>;
}

pub(crate) trait FromCell: Sized {
    fn from_cell(cell: Cell<'_>) -> Option<Self>;
}

macro_rules! binds {
    ($variant:ident: $($type:ty => |$it:ident| $value:expr),*) => {$(
        impl Bind for $type {
            const NULL: Param<'static> = Param::$variant(None);

            fn bind(&self) -> Param<'_> {
                let $it = self;
                Param::$variant(Some($value))
            }
        }
    )*};
}

macro_rules! reads {
    ($variant:ident: $($type:ty => |$it:ident| $value:expr),*) => {$(
        impl FromCell for $type {
            fn from_cell(cell: Cell<'_>) -> Option<Self> {
                if let Cell::$variant($it) = cell { Some($value) } else { None }
            }
        }
    )*};
}

/// Past this, a number is only ever a bound.
const LARGEST: u64 = 1 << 62;

binds!(Int: i64 => |it| *it, u64 => |it| *it.min(&LARGEST) as i64, usize => |it| (*it as u64).min(LARGEST) as i64,
    bool => |it| (*it).into(), u8 => |it| (*it).into(), FrameNo => |it| it.0.into(), NodeId => |it| it.0,
    Sequence => |it| it.0.min(LARGEST) as i64, MailNo => |it| it.0 as i64, Fence => |it| it.0 as i64);
binds!(Text: str => |it| it, String => |it| it, Arc<str> => |it| it, Cow<'_, str> => |it| it,
    ExecutionId => |it| &it.0, Fingerprint => |it| &it.0);
binds!(Blob: [u8] => |it| it, Vec<u8> => |it| it, [u8; 32] => |it| it);
reads!(Int: i64 => |it| it, u64 => |it| it.try_into().ok()?, bool => |it| it != 0, NodeId => |it| NodeId(it),
    FrameNo => |it| FrameNo(it.try_into().ok()?), Sequence => |it| Sequence(it.try_into().ok()?),
    MailNo => |it| MailNo(it.try_into().ok()?));
reads!(Text: String => |it| it.into(), Arc<str> => |it| it.into(), ExecutionId => |it| it.into(),
    Fingerprint => |it| Fingerprint(it.into()));
reads!(Text: Status => |it| Status::named(it)?);
reads!(Blob: Vec<u8> => |it| it.into());

impl<T: Bind + ?Sized> Bind for &T {
    const NULL: Param<'static> = T::NULL;

    fn bind(&self) -> Param<'_> {
        (**self).bind()
    }
}

impl<T: Bind> Bind for Option<T> {
    const NULL: Param<'static> = T::NULL;

    fn bind(&self) -> Param<'_> {
        self.as_ref().map_or(T::NULL, T::bind)
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell<'_>) -> Option<Self> {
        if let Cell::Null = cell { Some(None) } else { T::from_cell(cell).map(Some) }
    }
}
