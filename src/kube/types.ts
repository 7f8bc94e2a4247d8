import type * as k8s from '@kubernetes/client-node';

/** A client-node model as it is on the wire, where times are strings. */
type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

export type Metadata = Wire<k8s.V1ObjectMeta> & { name: string };
type Stored<T> = Omit<Wire<T>, 'metadata'> & { metadata: Metadata };

export type ConfigMap = Stored<k8s.V1ConfigMap>;
export type CronJob = Stored<k8s.V1CronJob>;
export type CustomResourceDefinition = Stored<k8s.V1CustomResourceDefinition>;
export type DaemonSet = Stored<k8s.V1DaemonSet>;
export type StatefulSet = Stored<k8s.V1StatefulSet>;
export type ControllerRevision = Stored<k8s.V1ControllerRevision>;
export type PersistentVolumeClaim = Stored<k8s.V1PersistentVolumeClaim>;
export type Deployment = Stored<k8s.V1Deployment>;
export type CertificateSigningRequest = Stored<k8s.V1CertificateSigningRequest>;
export type Endpoints = Stored<k8s.V1Endpoints>;
/** An EndpointSlice with no endpoints has `endpoints: null`. */
export type EndpointSlice = Omit<Stored<k8s.V1EndpointSlice>, 'endpoints'> & {
  endpoints: Wire<k8s.V1Endpoint>[] | null;
};
export type Service = Stored<k8s.V1Service>;
export type WebhookConfiguration = Stored<k8s.V1ValidatingWebhookConfiguration>;
export type Role = Stored<k8s.V1ClusterRole>;
export type RoleBinding = Stored<k8s.V1RoleBinding>;
export type Event = Stored<k8s.CoreV1Event>;
export type Job = Stored<k8s.V1Job>;
export type Node = Stored<k8s.V1Node>;
export type PersistentVolume = Stored<k8s.V1PersistentVolume>;
export type Pod = Stored<k8s.V1Pod>;
export type Secret = Stored<k8s.V1Secret>;
export type NodeSelectorTerm = Wire<k8s.V1NodeSelectorTerm>;
export type Taint = Wire<k8s.V1Taint>;
export type Toleration = Wire<k8s.V1Toleration>;
export type LabelSelector = Wire<k8s.V1LabelSelector>;
export type LimitRange = Stored<k8s.V1LimitRange>;
export type PodDisruptionBudget = Stored<k8s.V1PodDisruptionBudget>;
export type Container = Wire<k8s.V1Container>;
export type PodSpec = Wire<k8s.V1PodSpec>;
export type PolicyRule = Wire<k8s.V1PolicyRule>;
export type Subject = Wire<k8s.RbacV1Subject>;
export type AccessReview = Wire<k8s.V1SubjectAccessReviewSpec>;
export type ApiResource = Wire<k8s.V1APIResource>;
export type ResourceAttributes = Wire<k8s.V1ResourceAttributes>;

export type Labels = Record<string, string>;

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
  [field: string]: unknown;
}

export interface ObjectRef {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
}
