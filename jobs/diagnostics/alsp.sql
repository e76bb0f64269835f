-- The average length of the prefix that two offers of one product share.
-- Reads coded_items(item_id, codes, cluster_id).
-- A pair that shares k codes is in one group at each of the first k levels. So the pairs within the groups,
-- summed over all levels, are the sum of the shared lengths, with no self-join. Level 0 holds every pair.
WITH offers AS (
  -- The one shuffle, before rows are multiplied.
  SELECT cluster_id, codes, count(*) OVER (PARTITION BY cluster_id) AS cluster_size
  FROM coded_items
  WHERE cluster_id IS NOT NULL
),
prefix_groups AS (
  SELECT cluster_id, level, count(*) * (count(*) - 1) / 2 AS pairs
  FROM offers
  LATERAL VIEW explode(sequence(0, size(codes))) AS level
  WHERE cluster_size > 1
  GROUP BY cluster_id, level, slice(codes, 1, level)
  HAVING count(*) > 1
),
clusters AS (
  SELECT
    sum(CASE WHEN level = 0 THEN pairs ELSE 0 END) AS pairs,
    sum(CASE WHEN level > 0 THEN pairs ELSE 0 END) AS shared_codes
  FROM prefix_groups
  GROUP BY cluster_id
)
SELECT
  -- Decimals add up to the same in any order.
  cast(sum(cast(shared_codes / pairs AS DECIMAL(24, 14))) AS DOUBLE) / count(*) AS alsp,
  sum(shared_codes) / sum(pairs) AS alsp_pairs
FROM clusters
