import js from "@eslint/js";

export default [js.configs.recommended, {
  languageOptions: { sourceType: "script" },
  rules: {
    // The files share one scope, which tsc checks as a whole.
    "no-undef": "off",
    "no-unused-vars": ["error", { vars: "local" }],
    "eqeqeq": "error",
    "prefer-const": "error",
    "no-restricted-properties": ["error", { property: "innerHTML" }, { property: "insertAdjacentHTML" }],
  },
}];
