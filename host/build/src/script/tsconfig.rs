//! The options in `tsconfig.json` that change what TypeScript means when it runs.

use oxc::transformer::TransformOptions;
use oxc_resolver::CompilerOptions;

/// The targets that came before JavaScript had class fields.
const OLD_TARGETS: [&str; 10] =
    ["es3", "es5", "es6", "es2015", "es2016", "es2017", "es2018", "es2019", "es2020", "es2021"];

/// How to strip types so that the result does what the output of `tsc` would.
pub(super) fn transform_options(tsconfig: &CompilerOptions) -> TransformOptions {
    let target = tsconfig.target.as_deref().unwrap_or("esnext").to_ascii_lowercase();
    let defines_fields = tsconfig.use_define_for_class_fields.unwrap_or(!OLD_TARGETS.contains(&&*target));
    // The last two are how older versions of TypeScript spell the first.
    let keeps_unused_imports = tsconfig.verbatim_module_syntax == Some(true)
        || tsconfig.preserve_value_imports == Some(true)
        || matches!(tsconfig.imports_not_used_as_values.as_deref(), Some("preserve" | "error"));

    let mut options = TransformOptions::default();
    options.assumptions.set_public_class_fields = !defines_fields;
    options.typescript.remove_class_fields_without_initializer = !defines_fields;
    options.typescript.only_remove_type_imports = keeps_unused_imports;
    options
}
