/** The folder for a job's copies. `fileKey` is what names all of its files. */
export const workPathOf = (stateDir: string, fileKey: string): string => `${stateDir}/work/${fileKey}`;

export const packagesPathOf = (stateDir: string): string => `${stateDir}/package-cache`;

/** Matches a name in the package cache. One with a suffix is the scratch folder of an install. */
export const PACKAGES_NAME = /^(?:npm|pip)-[0-9a-f]{24}(\.\w+)?$/;
