/** A request that is taking drafts to the gateway. */
export interface Owner {
  /** True while it waits behind another answer. */
  readonly waits: boolean;
}

/**
 * The changes to a chat's messages that this page has made and the gateway does not have yet, and which
 * request holds each. A framework adds how a change becomes a draft, and how drafts are shown.
 */
export class HeldDrafts<Message, Rewrite extends { owner?: Owner }> {
  /** A list that is shown in place of the gateway's. */
  rewrite: Rewrite | undefined;
  /** New messages, shown after the others. */
  added: { readonly message: Message; owner?: Owner }[] = [];

  /** True if a draft has no request to store it. */
  get unsent(): boolean {
    return this.added.some(({ owner }) => !owner) || (this.rewrite !== undefined && !this.rewrite.owner);
  }

  /** Gives a request the drafts that have none. */
  take(owner: Owner): { rewrite?: Rewrite; added: Message[] } {
    const added = this.added.filter((each) => !each.owner);
    for (const each of added) each.owner = owner;
    const rewrite = this.rewrite?.owner ? undefined : this.rewrite;
    if (rewrite) rewrite.owner = owner;
    return { rewrite, added: added.map(({ message }) => message) };
  }

  /** Ends a request's hold on its drafts. The added messages that `keep` selects stay, as unsent. */
  release(owner: Owner, keep: (message: Message) => boolean): void {
    if (this.rewrite?.owner === owner) this.rewrite = undefined;
    this.added = this.added.flatMap((each) => {
      if (each.owner !== owner) return [each];
      return keep(each.message) ? [{ message: each.message }] : [];
    });
  }

  discardUnsent(): void {
    if (!this.rewrite?.owner) this.rewrite = undefined;
    this.added = this.added.filter(({ owner }) => owner);
  }

  /** The added messages that are not known yet: those to show, and those on their way to the queue. */
  protected fresh(isKnown: (message: Message) => boolean): { shown: Message[]; waiting: Message[] } {
    const fresh = this.added.filter(({ message }) => !isKnown(message));
    const where = (waits: boolean): Message[] =>
      fresh.filter(({ owner }) => (owner?.waits ?? false) === waits).map(({ message }) => message);
    return { shown: where(false), waiting: where(true) };
  }
}
