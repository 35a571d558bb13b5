(define (problem errands)
  (:domain office)
  (:objects start a b c d mailroom kitchen canteen office - place
            coffee mail deliver see-a see-b see-c see-d - deed
            e0 e1 e2 e3 - errand)
  (:init (offers kitchen coffee) (offers canteen coffee) (offers mailroom mail)
         (offers office deliver) (offers a see-a) (offers b see-b) (offers c see-c) (offers d see-d)
         (needs e0 deliver coffee)
         (needs e1 deliver mail)
         (needs e2 deliver coffee) (needs e2 deliver mail)
         (needs e3 see-b see-a) (needs e3 see-c see-b) (needs e3 see-d see-c))
  (:goal (done deliver)))
