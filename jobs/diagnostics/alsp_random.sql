-- The average length of the prefix that any two items share: what ALSP would be by chance.
-- Reads coded_items(item_id, codes, cluster_id). alsp.sql explains the sum.
WITH prefix_groups AS (
  SELECT level, count(*) * (count(*) - 1) / 2 AS pairs
  FROM coded_items
  LATERAL VIEW explode(sequence(0, size(codes))) AS level
  GROUP BY level, slice(codes, 1, level)
  HAVING count(*) > 1
)
SELECT sum(CASE WHEN level > 0 THEN pairs ELSE 0 END) / sum(CASE WHEN level = 0 THEN pairs END) AS alsp_random
FROM prefix_groups
