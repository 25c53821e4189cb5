import { Counter, Gauge, Histogram, Registry } from "prom-client";

export class Metrics {
  readonly registry = new Registry();
  readonly reviews = new Counter({
    name: "keeladm_admission_reviews_total",
    help: "Reviews answered, by result.",
    labelNames: ["result"],
    registers: [this.registry],
  });
  readonly refusedRequests = new Counter({
    name: "keeladm_admission_refused_requests_total",
    help: "Requests answered with an HTTP error, by status.",
    labelNames: ["code"],
    registers: [this.registry],
  });
  readonly pluginFailures = new Counter({
    name: "keeladm_admission_plugin_failures_total",
    help: "Times that a plugin threw or took too long.",
    labelNames: ["plugin"],
    registers: [this.registry],
  });
  readonly duration = new Histogram({
    name: "keeladm_admission_review_duration_seconds",
    help: "Time from a review's last byte to its verdict.",
    buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10],
    registers: [this.registry],
  });
  readonly certificateExpiry = new Gauge({
    name: "keeladm_admission_certificate_expiry_timestamp_seconds",
    help: "When the certificate in use expires.",
    registers: [this.registry],
  });
}
