import { releaseNamed, RELEASES } from '../releases/index.js';
import type { ImageName, Release } from '../releases/release.js';
import type { Settings } from '../settings/core.js';
import { imageOf } from '../settings/images.js';
import type { SettingRecords } from '../settings/setting.js';
import * as all from './all.js';
import type { Component, ComponentWorkload } from './component.js';

export const COMPONENTS: readonly Component[] = Object.values(all).sort((a, b) => a.rank - b.rank);

export const ADD_ON_SETTINGS: SettingRecords = Object.fromEntries(
  COMPONENTS.flatMap(({ settings = {} }) => Object.entries(settings)),
);

/** The components' workloads in every OpenYurt release. */
export const WORKLOADS: readonly ComponentWorkload[] = RELEASES.flatMap((release) => workloadsOf(COMPONENTS, release));

export function workloadsOf(components: readonly Component[], release: Release): ComponentWorkload[] {
  return components.flatMap(({ workloads }) => workloads?.(release) ?? []);
}

export function wantedComponents(settings: Settings): Component[] {
  return COMPONENTS.filter(({ isWanted }) => isWanted?.(settings) ?? true);
}

export function listImages(settings: Settings): { name: ImageName; image: string }[] {
  const names = wantedComponents(settings).flatMap(({ workloads, otherImages = [] }) => [
    ...(workloads?.(releaseNamed(settings.release)) ?? []).flatMap(({ image }) => image ?? []),
    ...otherImages,
  ]);
  return [...new Set(names)].map((name) => ({ name, image: imageOf(settings, name) }));
}
