select category, avg(highest) as mean
from auction a, lateral (select max(price) as highest from bid b where b.auction = a.id and b.dateTime between a.dateTime and a.expires)
where highest is not null group by category
