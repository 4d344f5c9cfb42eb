apiVersion: v2
name: plimsoll
description: Keeps teams on a shared Kubernetes cluster inside their budgets
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhooks use matchConditions, which are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [quota, multi-tenancy, admission]
