const js = require('@eslint/js');
const globals = require('globals');

module.exports = [
  js.configs.recommended,
  { files: ['tests/web/*'], languageOptions: { globals: globals.node } },
  // Some of the test's functions run in the page.
  {
    files: ['examples/web/page/*', 'tests/web/page.mjs'],
    languageOptions: { globals: globals.browser },
  },
];
