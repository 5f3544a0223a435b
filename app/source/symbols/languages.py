"""Which language a file is in, and how that language writes its definitions."""

_EXTENSIONS = {
    "bash": "bash bats sh zsh",
    "c": "c",
    "cpp": "c++ cc cpp cu cxx h hh hpp hxx",
    "csharp": "cs",
    "css": "css",
    "dart": "dart",
    "elixir": "ex exs",
    "go": "go",
    "haskell": "hs",
    "hcl": "hcl tf tfvars",
    "html": "htm html",
    "java": "java",
    "javascript": "cjs js jsx mjs",
    "json": "json",
    "kotlin": "kt kts",
    "lua": "lua",
    "nix": "nix",
    "php": "php",
    "python": "py pyi",
    "ruby": "gemspec rake rb",
    "rust": "rs",
    "scala": "sbt sc scala",
    "solidity": "sol",
    "swift": "swift",
    "tsx": "tsx",
    "typescript": "cts mts ts",
    "yaml": "yaml yml",
}
LANGUAGES = {f".{extension}": name for name, extensions in _EXTENSIONS.items() for extension in extensions.split()}

# The kinds of syntax node that define a function, and those that define a type.
_SCRIPT = "function_declaration generator_function_declaration method_definition arrow_function function_expression"
_CLASSES = "class_declaration interface_declaration enum_declaration"
_TYPED_SCRIPT = _SCRIPT, f"{_CLASSES} abstract_class_declaration type_alias_declaration"
NODE_KINDS = {
    "c": ("function_definition", "struct_specifier enum_specifier union_specifier"),
    "cpp": ("function_definition", "struct_specifier enum_specifier union_specifier class_specifier"),
    "csharp": (
        "method_declaration constructor_declaration property_declaration",
        f"{_CLASSES} struct_declaration record_declaration",
    ),
    "go": ("function_declaration method_declaration", "type_spec"),
    "java": ("method_declaration constructor_declaration", f"{_CLASSES} record_declaration"),
    "javascript": (_SCRIPT, "class_declaration"),
    "kotlin": ("function_declaration", "class_declaration object_declaration"),
    "lua": ("function_declaration", ""),
    "php": ("function_definition method_declaration", f"{_CLASSES} trait_declaration"),
    "python": ("function_definition", "class_definition"),
    "ruby": ("method singleton_method", "class module"),
    "rust": ("function_item macro_definition", "struct_item enum_item trait_item impl_item"),
    "scala": ("function_definition", "class_definition object_definition trait_definition"),
    "solidity": ("function_definition", "contract_declaration"),
    "swift": ("function_declaration init_declaration", "class_declaration protocol_declaration"),
    "tsx": _TYPED_SCRIPT,
    "typescript": _TYPED_SCRIPT,
}
