/** In the title of a test or a group, this has the `older` tier run it too. runner/tiers.ts names the files for each version. */
export const ON_OLDER_TOO = '#older';
