//! Converts between Rust types and the three column types: integer, text and blob.

use std::{borrow::Cow, sync::Arc};

use loom_journal::{ExecutionId, Fingerprint, FrameNo, Sequence, Status};

use crate::traits::{Fault, Fence, MailNo, NodeId, Result};

/// A parameter of a statement. A null has a type too, because PostgreSQL needs one.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Param<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    Blob(Option<&'a [u8]>),
}

/// Builds the parameters `?1`, `?2` and so on.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::values::Bind::bind(&$value)),*] };
}
pub(crate) use params;

/// One value in a query's result. A text that is not valid UTF-8 is a `Blob`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cell<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Blob(&'a [u8]),
}

/// One row of a query's result.
pub(crate) trait Cells {
    fn cell(&self, column: usize) -> Result<Cell<'_>>;

    /// Returns a column's name, for an error message.
    fn name(&self, column: usize) -> &str;
}

impl dyn Cells + '_ {
    /// Reads a column. A value that is not a valid `T` is a permanent fault.
    pub(crate) fn get<T: FromCell>(&self, column: usize) -> Result<T> {
        let damaged = || Fault::permanent(format!("a row's `{}` is damaged", self.name(column)));
        T::from_cell(self.cell(column)?).ok_or_else(damaged)
    }

    /// Reads a text that the caller will parse. Bytes that are not text become the empty string, which
    /// is not valid JSON. The caller's parse then fails, and the caller can name the damaged row or
    /// replace it.
    pub(crate) fn text_or_empty(&self, column: usize) -> Result<Option<String>> {
        Ok(Option::from_cell(self.cell(column)?).unwrap_or(Some(String::new())))
    }
}

/// A type that can be a parameter.
pub(crate) trait Bind {
    /// The null of this type.
    const NULL: Param<'static>;

    fn bind(&self) -> Param<'_>;
}

/// A type that can be read from a column.
pub(crate) trait FromCell: Sized {
    /// Returns `None` if the cell has the wrong type or is out of range.
    fn from_cell(cell: Cell<'_>) -> Option<Self>;
}

macro_rules! impl_bind {
    ($variant:ident: $($type:ty => |$it:ident| $value:expr),* $(,)?) => {$(
        impl Bind for $type {
            const NULL: Param<'static> = Param::$variant(None);

            fn bind(&self) -> Param<'_> {
                let $it = self;
                Param::$variant(Some($value))
            }
        }
    )*};
}

macro_rules! impl_from_cell {
    ($variant:ident: $($type:ty => |$it:ident| $value:expr),* $(,)?) => {$(
        impl FromCell for $type {
            fn from_cell(cell: Cell<'_>) -> Option<Self> {
                if let Cell::$variant($it) = cell { Some($value) } else { None }
            }
        }
    )*};
}

/// Larger numbers are clamped to this. They occur only as the bounds of ranges, so no stored value changes.
const LARGEST: u64 = 1 << 62;

impl_bind!(Int:
    i64 => |it| *it,
    u64 => |it| *it.min(&LARGEST) as i64,
    usize => |it| (*it as u64).min(LARGEST) as i64,
    bool => |it| (*it).into(),
    u8 => |it| (*it).into(),
    FrameNo => |it| it.0.into(),
    NodeId => |it| it.0,
    Sequence => |it| it.0.min(LARGEST) as i64,
    MailNo => |it| it.0 as i64,
    Fence => |it| it.0 as i64,
);
impl_bind!(Text:
    str => |it| it,
    String => |it| it,
    Arc<str> => |it| it,
    Cow<'_, str> => |it| it,
    ExecutionId => |it| &it.0,
    Fingerprint => |it| &it.0,
);
impl_bind!(Blob:
    [u8] => |it| it,
    Vec<u8> => |it| it,
    [u8; 32] => |it| it,
);

impl_from_cell!(Int:
    i64 => |it| it,
    u64 => |it| it.try_into().ok()?,
    bool => |it| it != 0,
    NodeId => |it| NodeId(it),
    FrameNo => |it| FrameNo(it.try_into().ok()?),
    Sequence => |it| Sequence(it.try_into().ok()?),
    MailNo => |it| MailNo(it.try_into().ok()?),
);
impl_from_cell!(Text:
    String => |it| it.into(),
    Arc<str> => |it| it.into(),
    ExecutionId => |it| it.into(),
    Fingerprint => |it| Fingerprint(it.into()),
    Status => |it| Status::from_name(it)?,
);
impl_from_cell!(Blob: Vec<u8> => |it| it.into());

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
