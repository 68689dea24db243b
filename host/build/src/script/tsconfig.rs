//! Reads the options in `tsconfig.json` that change how TypeScript code behaves at run time.

use oxc::transformer::TransformOptions;
use oxc_resolver::CompilerOptions;

/// The editions of JavaScript that have no class fields.
const EDITIONS_WITHOUT_FIELDS: [&str; 10] =
    ["es3", "es5", "es6", "es2015", "es2016", "es2017", "es2018", "es2019", "es2020", "es2021"];

/// Returns options that make the stripped code behave as the output of `tsc` would.
pub(super) fn transform_options(tsconfig: &CompilerOptions) -> TransformOptions {
    let edition = tsconfig.target.as_deref().unwrap_or("esnext").to_ascii_lowercase();
    let has_fields = !EDITIONS_WITHOUT_FIELDS.contains(&&*edition);
    let defines_fields = tsconfig.use_define_for_class_fields.unwrap_or(has_fields);
    // Older versions of TypeScript use the other two options in place of `verbatimModuleSyntax`.
    let keeps_unused_imports = tsconfig.verbatim_module_syntax == Some(true)
        || tsconfig.preserve_value_imports == Some(true)
        || matches!(tsconfig.imports_not_used_as_values.as_deref(), Some("preserve" | "error"));

    let mut options = TransformOptions::default();
    options.assumptions.set_public_class_fields = !defines_fields;
    options.typescript.remove_class_fields_without_initializer = !defines_fields;
    options.typescript.only_remove_type_imports = keeps_unused_imports;
    options
}
