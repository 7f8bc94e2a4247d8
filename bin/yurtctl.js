#!/usr/bin/env node
// Help, the version and completion have a small CommonJS bundle of their own, which starts in half the time.
const words = process.argv.slice(2);
const wantsHelp = ['--help', '-h'].includes(words.at(-1)) && !words.slice(0, -1).some((word) => word.startsWith('-'));
const wantsOffers = words[0] === '__offer';
if (wantsHelp || wantsOffers || /^(--)?version$/.test(words.join(' '))) require('../dist/brief.cjs');
else import('../dist/entry.js');
