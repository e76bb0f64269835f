-- For each level, the codewords in use, and the number that would be as spread out if used evenly.
-- Reads coded_items(item_id, codes, cluster_id).
WITH codewords AS (
  SELECT position + 1 AS level, count(*) / sum(count(*)) OVER (PARTITION BY position) AS share
  FROM coded_items
  LATERAL VIEW posexplode(codes) AS position, code
  GROUP BY position, code
)
SELECT
  level,
  count(*) AS used,
  -- Decimals add up to the same in any order.
  exp(sum(cast(-share * ln(share) AS DECIMAL(24, 18)))) AS perplexity
FROM codewords
GROUP BY level
