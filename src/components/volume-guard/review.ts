import { answerReview } from '../webhooks/admission-review.js';
import { type Listener, serveReviews } from '../webhooks/review-server.js';
import type { VolumeRules } from './volumes.js';

export type WebhookOptions = Listener & VolumeRules;

/** The volume guard, which `yurtctl webhook` runs too. */
export function serveWebhook(options: WebhookOptions, signal: AbortSignal, log: (line: string) => void): Promise<void> {
  const hook = { path: '/webhooks/mutate-pv-initializers', answer: (body: unknown) => answerReview(body, options) };
  return serveReviews(hook, options, signal, log);
}
