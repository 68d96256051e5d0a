// How a model on the hub is named: owner/name, then any subfolder, then any @branch, @tag or @commit.

export interface HubName {
  /** The repository, as owner/name. */
  readonly id: string;
  /** A path inside the repository, or "" for its root. */
  readonly folder: string;
  readonly ref?: string;
}

/** The revision comes last, as a branch's name may hold slashes. No part starts with a dot, so none leaves the cache. */
const HUB_NAME = /^(\w[\w.-]*\/\w[\w.-]*)((?:\/[^./\\@*][^/\\@*]*)*)\/?(?:@(\w[\w.-]*(?:\/\w[\w.-]*)*))?$/;

export function parseHubName(name: string): HubName | undefined {
  const [, id, folder = "", ref] = HUB_NAME.exec(name) ?? [];
  return id === undefined ? undefined : { id, folder: folder.slice(1), ref };
}

/** The folder above a folder of a repository, which is "" for the root. */
export const parentOf = (folder: string): string => folder.split("/").slice(0, -1).join("/");

export const formatHubName = ({ id, folder, ref }: HubName): string =>
  `${id}${folder && `/${folder}`}${ref ? `@${ref}` : ""}`;
