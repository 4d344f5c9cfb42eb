apiVersion: v2
name: small
description: Stands in for the public chart of docs/walkthrough.md, with the values that it sets
version: 0.1.0
