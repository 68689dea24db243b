//! A macro that gives all of Loom's JSON objects the same serde conventions.

/// Declares serialisable structs whose fields are public and have camelCase names in JSON.
///
/// The input starts with `derive(…);`, which lists what each struct derives besides `Clone`, `Debug` and
/// `Serialize`. In a struct, each field after a `;` becomes an `Option`, and is omitted from the JSON when it
/// is `None`.
#[macro_export]
macro_rules! documents {
    (derive $derives:tt; $($(#[$doc:meta])* $name:ident {
        $($(#[$field_doc:meta])* $field:ident: $type:ty),*
        $(; $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty),*)?
    })*) => {$(
        #[derive(Clone, Debug, serde::Serialize)]
        #[derive $derives]
        $(#[$doc])*
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
            $($(
                $(#[$optional_doc])*
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$optional_type>,
            )*)?
        }
    )*};
}
