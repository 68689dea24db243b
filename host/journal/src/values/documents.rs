//! The shape that all of Loom's JSON objects share.

/// Declares serialisable structs with public camelCase fields, and these further derives. Fields
/// after a `;` are optional, and left out when absent.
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
